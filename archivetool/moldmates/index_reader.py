"""Read the packed index. Every leaf has a row number, in the order of the ids."""

import bisect
import logging
import re
from dataclasses import fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from archivetool.errors import ResultsError, UsageError
from archivetool.moldmates import index, packing
from archivetool.moldmates.leaves import LeafView, list_leaves
from archivetool.moldmates.marks.shortlist import MarkShortlist
from archivetool.moldmates.patterns import Patterns
from archivetool.moldmates.population import Population
from archivetool.moldmates.screening import Prefilter
from archivetool.moldmates.seeds import SeedTable
from archivetool.moldmates.sheets import Sheet
from archivetool.records.moldmates import Coverage
from archivetool.storage.result_store import ResultStore
from archivetool.tables.object_names import get_file_id

log = logging.getLogger(__name__)

MAX_LISTED_COLLECTIONS = 12
CACHED_VIEWS = 256


class IndexReader:
    def __init__(
        self, store: ResultStore, arrays: packing.Arrays, generation: str | None = None
    ) -> None:
        """`generation` is None for an index that exists only in memory."""

        def assemble_part(part_type: Any) -> Any:
            prefix = part_type.__name__
            return part_type(*(arrays[f"{prefix}.{field.name}"] for field in fields(part_type)))

        self.store, self._arrays, self.generation = store, arrays, generation
        self.patterns: Patterns = assemble_part(Patterns)
        self.population: Population = assemble_part(Population)
        self.prefilter: Prefilter = assemble_part(Prefilter)
        self.seeds: SeedTable = assemble_part(SeedTable)
        self.mark_shortlist: MarkShortlist = assemble_part(MarkShortlist)
        self.identity, self.needs_review = arrays["identity"], arrays["needs_review"]
        self.missing, self.is_tracing = arrays["missing"], arrays["is_tracing"]
        self.marks, self.has_scale = arrays["marks"], arrays["has_scale"]
        self.with_lines = self.patterns.interval_counts > 0
        self.with_fingerprint = np.diff(arrays["wires_starts"]) > 0
        self.with_watermark = np.diff(arrays["marks_starts"]) > 0
        self.load_view = lru_cache(CACHED_VIEWS)(self._load_view)

    def __len__(self) -> int:
        return len(self.identity)

    @cached_property
    def mark_owners(self) -> np.ndarray:
        """The row of each of `marks`."""
        return np.repeat(np.arange(len(self)), np.diff(self._arrays["marks_starts"]))

    def _get_values(self, name: str, row: int) -> np.ndarray:
        starts = self._arrays[f"{name}_starts"]
        return self._arrays[name][starts[row] : starts[row + 1]]

    def _get_text(self, name: str, row: int) -> str:
        return self._get_values(name, row).tobytes().decode()

    def get_id(self, row: int) -> str:
        return self._get_text("id", row)

    def get_leaf(self, row: int) -> int | None:
        return int(self._arrays["leaf"][row]) or None

    def get_wires(self, row: int) -> np.ndarray:
        return self._get_values("wires", row)

    def find_rows(self, object_id: str) -> range:
        """Return the row of each leaf of `object_id`."""
        rows = range(len(self))
        first = bisect.bisect_left(rows, object_id, key=self.get_id)
        return rows[first : bisect.bisect_right(rows, object_id, first, key=self.get_id)]

    def find_similar_ids(self, name: str) -> list[str]:
        """Return the ids that `name` may abbreviate: those that contain its longest number."""
        numbers = re.findall("[0-9]+", re.split(r"[/\\]", get_file_id(name))[-1])
        if not numbers:
            return list(map(self.get_id, range(len(self))))
        hits = re.finditer(f"(?={max(numbers, key=len)})".encode(), self._arrays["id"].tobytes())
        rows = self._arrays["id_starts"].searchsorted([hit.start() for hit in hits], "right") - 1
        return list(map(self.get_id, set(rows.tolist())))

    def find_sheet(self, object_id: str, leaf: int | None = None) -> Sheet:
        if not (rows := self.find_rows(object_id)):
            raise UsageError(f"{object_id}: the index holds no such id")
        return self.get_sheet(next((row for row in rows if self.get_leaf(row) == leaf), rows[0]))

    def get_sheet(self, row: int) -> Sheet:
        arrays = self._arrays
        values: dict[str, Any] = {
            name: arrays[name][row].item() for name in packing.NUMERIC_COLUMNS
        }
        values |= {name: self._get_values(name, row) for name in index.ARRAY_COLUMNS}
        if np.isnan(values["laid_period"]):
            values["laid_period"] = None
        return Sheet(
            self.get_id(row),
            collection=str(arrays["collections"][arrays["collection"][row]]),
            name=self._get_text("name", row) or None,
            content=self._get_text("content", row) or None,
            metadata=self._get_text("metadata", row),
            **values,
        )

    def _load_view(self, row: int) -> LeafView | None:
        """Return the leaf from its sidecar; None for a measured sheet and a tracing."""
        is_image = len(self._get_values("tilts", row)) or (
            self.with_watermark[row] and not self.is_tracing[row]
        )
        if not is_image or not (sidecar := self.store.read(self.get_id(row))):
            return None
        number = self.get_leaf(row) or 0
        return next((view for view in list_leaves(sidecar) if view.number == number), None)

    def find_row_by_content(self, content: str | None) -> int | None:
        """Return a row whose file is identical, if there is one."""
        length, starts = len((content or "").encode()), self._arrays["content_starts"]
        rows = np.flatnonzero(np.diff(starts) == length).tolist() if length else []
        return next((row for row in rows if self._get_text("content", row) == content), None)

    def get_collection_mask(self, collection: str | None) -> np.ndarray:
        """Return which rows belong to a source, a table or a catalogue; all of them for None."""
        if collection is None:
            return np.ones(len(self), bool)
        names = self._arrays["collections"].tolist()
        if collection not in names:
            listed = ", ".join(sorted(filter(None, names))[:MAX_LISTED_COLLECTIONS]) or "none"
            raise UsageError(
                f"{collection}: no source, table or catalogue has that name; known: {listed}"
            )
        return self._arrays["collection"] == names.index(collection)

    def get_coverage(self, selected: np.ndarray) -> Coverage:
        objects = selected & ~self.is_tracing
        return Coverage(
            objects=np.count_nonzero(objects),
            with_lines=np.count_nonzero(objects & self.with_lines),
            with_scale=np.count_nonzero(objects & self.has_scale),
            with_fingerprint=np.count_nonzero(objects & self.with_fingerprint),
            with_watermark=np.count_nonzero(objects & self.with_watermark),
            tracings=np.count_nonzero(selected & self.is_tracing),
        )


def load_index(store: ResultStore) -> IndexReader:
    """Return the current index. If `store` is read-only, changes are applied in memory."""
    if arrays := packing.load_arrays(store, generation := index.get_current_generation(store)):
        return IndexReader(store, arrays, generation)
    try:
        return update_stored_index(store)
    except ResultsError as error:
        log.debug("updating the index in memory: %s", error)
        with index.open_in_memory(store) as database:
            return IndexReader(store, packing.pack_index(database))


def update_stored_index(store: ResultStore, *, rebuild: bool = False) -> IndexReader:
    with index.open_for_update(store, rebuild=rebuild) as database:
        generation = str(index.read_state(database)[0])
        if not (arrays := packing.load_arrays(store, generation)):
            packing.save_arrays(store, generation, arrays := packing.pack_index(database))
        return IndexReader(store, arrays, generation)
