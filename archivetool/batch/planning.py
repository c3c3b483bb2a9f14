"""Select the entries to hand to the pipeline, which decides what is stale in each.

The scan state is only a cache of that decision: an entry is skipped if its master, its results,
its user values and the pipeline's signature are all as they were when it was last processed.
"""

import hashlib
from collections.abc import Collection, Mapping

from archivetool.batch.inventory import Inventory
from archivetool.batch.scan_state import get_results_stamp
from archivetool.interfaces import Entry
from archivetool.sources.masters import get_master
from archivetool.storage.result_store import ResultStore

PRIORITIES = {"new": 0, "changed": 1, "failed before": 3}
"""Retries come last, so that objects that hang cannot use up every night."""
DEFAULT_PRIORITY = 2


class Signatures:
    """The pipeline's signature, combined with what a source says about each entry."""

    def __init__(self, pipeline_signature: str, source_uris: Mapping[str, str]) -> None:
        self._by_source = {
            name: hashlib.sha256(ascii((pipeline_signature, uri)).encode()).hexdigest()[:16]
            for name, uri in source_uris.items()
        }

    def get(self, entry: Entry) -> str:
        signature = self._by_source[entry.id.partition("/")[0]]
        return signature + get_master(entry).get_revision() if entry.kind == "iiif" else signature


def plan_entries(
    inventory: Inventory,
    signatures: Signatures,
    store: ResultStore,
    *,
    outdated_ids: Collection[str],
    incomplete_ids: Collection[str],
    force: bool,
    retry_failed: bool,
) -> list[tuple[Entry, str]]:
    """Return the entries to process, each with the reason, in order of priority.

    `outdated_ids` have new user values, and `incomplete_ids` lack an image.
    """
    planned = []
    for entry_id, entry in inventory.entries.items():
        state = inventory.previous_entries.get(entry_id)
        if not state:
            reason = "new"
        elif state.stamp != entry.stamp:
            reason = "changed"
        elif state.status == "corrupt" and not retry_failed and not force:
            continue
        elif state.status != "done":
            reason = "found again" if state.status in ("missing", "excluded") else "failed before"
        elif force:
            reason = "forced"
        elif state.signature != signatures.get(entry):
            reason = "new models or options"
        elif entry_id in outdated_ids:
            reason = "new metadata"
        elif (
            entry_id in incomplete_ids
            or get_results_stamp(store, state.list_object_ids(entry_id)) != state.results_stamp
        ):
            reason = "results changed or deleted"
        else:
            continue
        planned.append((entry, reason))
    return sorted(planned, key=lambda item: PRIORITIES.get(item[1], DEFAULT_PRIORITY))
