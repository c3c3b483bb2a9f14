"""Tell deleted masters from a source that is only partly available."""

from collections import Counter, defaultdict
from collections.abc import Collection

from archivetool.batch.inventory import Inventory
from archivetool.sources.files import get_size_and_time
from archivetool.sources.listing import ListingFailure
from archivetool.storage.user_data import UserDataStore
from archivetool.tables.object_names import get_file_id

MIN_MASS_COUNT = 5
MASS_FRACTION = 0.25
ALWAYS_MASS_COUNT = 500
"""A disappearance is a mass one if it exceeds `MASS_FRACTION` of a source and involves at least
`MIN_MASS_COUNT` files, or if it involves this many."""


def confirm_disappearances(
    inventory: Inventory, user_data: UserDataStore, unprocessed_ids: Collection[str]
) -> list[str]:
    """Return the entries to mark as missing. A mass disappearance becomes a failure instead.

    Files that were found under another name do not count, nor do those whose size and
    modification time match one of the `unprocessed_ids`.
    """
    if len(inventory.disappeared_ids) < MIN_MASS_COUNT:
        return inventory.disappeared_ids
    unprocessed_stamps = {
        get_size_and_time(inventory.entries[key].stamp) for key in unprocessed_ids
    }
    disappeared_ids, lost_ids = set(inventory.disappeared_ids), defaultdict(set)
    for entry_id in disappeared_ids:
        state = inventory.previous_entries[entry_id]
        location = user_data.get_location(state.list_object_ids(entry_id)[0])
        copies = user_data.find_locations("content = ?", location.content) if location else []
        has_moved = any(
            copy.object_id in inventory.entries or get_file_id(copy.object_id) in inventory.entries
            for copy in copies
        )
        if not has_moved and get_size_and_time(state.stamp) not in unprocessed_stamps:
            lost_ids[entry_id.partition("/")[0]].add(entry_id)
    totals = Counter(
        entry_id.partition("/")[0]
        for entry_id, state in inventory.previous_entries.items()
        if state.status != "missing"
    )
    for name, entry_ids in lost_ids.items():
        count = len(entry_ids)
        if count >= ALWAYS_MASS_COUNT or (
            count >= MIN_MASS_COUNT and count > MASS_FRACTION * totals[name]
        ):
            message = (
                f"{count} of {totals[name]} files have disappeared, such as {min(entry_ids)}, so "
                "none is marked as missing. If they were deleted, scan with --accept-missing"
            )
            inventory.add_failure(name, ListingFailure(name, message))
            disappeared_ids -= entry_ids
    return sorted(disappeared_ids)
