"""Random housekeeping against a model in which every value belongs to a sheet, not to a name.

ARCHIVETOOL_SEQUENCE_COUNT sets the number of sequences, for a longer run.
"""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.user_data.collection import Collection, InlineExecutor, install_stand_ins

NAMES = st.sampled_from(["a.png", "b.png", "c.png", "box/d.png", "box/e.png"])
INDICES = st.integers(0, 4)
TABLE_NAMES = st.sampled_from(["shelfmark", "year"])
"""Each table has one column of that name."""


class Housekeeping(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.collection = Collection(Path(tempfile.mkdtemp()))
        self.counter = itertools.count(10)
        self.sheets = {}  # the seed of each file's pixels, by name
        self.rows = {"shelfmark": {}, "year": {}}  # (value, sheet) by name, in each table
        self.values = {"shelfmark": {}, "year": {}}  # the values that each sheet may show
        self.dpis, self.corrected_xs = {}, {}  # by sheet
        self.collection.write_master("box/permanent.png", 0)
        for name in ("a.png", "b.png", "box/d.png"):
            self.write_new_sheet(name)

    def teardown(self):
        try:
            self.scan_and_check(None)
        finally:
            shutil.rmtree(self.collection.root)

    def select_name(self, index):
        return sorted(self.sheets)[index % len(self.sheets)]

    @rule(name=NAMES)
    def write_new_sheet(self, name):
        self.sheets[name] = next(self.counter)
        self.collection.write_master(name, self.sheets[name])

    @rule(index=INDICES, new_name=NAMES)
    def rename_or_swap(self, index, new_name):
        if (name := self.select_name(index)) == new_name:
            return
        self.collection.rename(name, "moving")
        sheet = self.sheets.pop(name)
        if new_name in self.sheets:
            self.collection.rename(new_name, name)
            self.sheets[name] = self.sheets[new_name]
        self.collection.rename("moving", new_name)
        self.sheets[new_name] = sheet

    @rule(index=INDICES, new_name=NAMES)
    def copy(self, index, new_name):
        if new_name not in self.sheets:
            name = self.select_name(index)
            shutil.copy(self.collection.get_path(name), self.collection.get_path(new_name))
            self.sheets[new_name] = self.sheets[name]

    @precondition(lambda self: len(self.sheets) > 1)
    @rule(index=INDICES)
    def delete(self, index):
        self.collection.get_path(name := self.select_name(index)).unlink()
        del self.sheets[name]

    @rule(index=INDICES)
    def embed_a_comment(self, index):
        self.scan_and_check(None)  # pixels that were never decoded cannot be recognised
        name = self.select_name(index)
        self.collection.write_master(name, self.sheets[name], comment=str(next(self.counter)))

    @rule(index=INDICES, pattern=st.sampled_from(["{}.json", "{}.chain-lines.png", None]))
    def delete_a_derived_file(self, index, pattern):
        root = self.collection.store.root
        pattern = (
            f"prints/{pattern.format(self.select_name(index))}" if pattern else ".*/scan-state*"
        )
        for path in root.glob(pattern):
            path.unlink()

    @rule(table=TABLE_NAMES, index=INDICES, is_interrupted=st.booleans())
    def give_a_row(self, table, index, is_interrupted):
        name, value = self.select_name(index), str(next(self.counter))
        sheet, rows = self.sheets[name], self.rows[table]
        rows[name] = value, sheet
        # A copy of the sheet may have another row, which then holds under that row's name.
        self.values[table][sheet] = {text for text, other in rows.values() if other == sheet}
        if is_interrupted:
            self.interrupt_a_scan(len(self.sheets) * 2, metadata=self.write_table(table))
        else:
            self.scan_and_check(table)
            assert self.collection.read(name).metadata[table] == value

    def write_table(self, table):
        rows = (f"prints/{name},{value}" for name, (value, _) in self.rows[table].items())
        return self.collection.write_table(f"{table}.csv", f"id,{table}", *rows)

    @rule(index=INDICES)
    def give_a_dpi(self, index):
        name = self.select_name(index)
        sheet, dpi = self.sheets[name], 90 + next(self.counter)
        has_copies = list(self.sheets.values()).count(sheet) > 1  # which keep their own
        self.dpis[sheet] = {dpi, *(self.dpis.get(sheet, ()) if has_copies else ())}
        self.collection.scan(include=[f"prints/{name}"], dpi=dpi, accept_missing=True)
        assert self.collection.get_dpi(name) == dpi

    @rule(index=INDICES, uses_detect=st.booleans())
    def correct(self, index, uses_detect):
        self.scan_and_check(None)  # a person corrects the results that they see
        name = self.select_name(index)
        self.corrected_xs[self.sheets[name]] = x = next(self.counter)
        table = self.collection.write_corrections("corrections.csv", **{f"prints/{name}": x})
        if uses_detect and "/" not in name:
            self.collection.detect(name, name="prints", corrections=table)
        else:
            self.collection.scan(corrections=table)

    @rule(task_count=st.integers(0, 6))
    def interrupt_a_scan(self, task_count, **options):
        InlineExecutor.remaining_task_count = task_count
        try:
            with suppress(KeyboardInterrupt):
                self.collection.scan(accept_missing=True, **options)
        finally:
            InlineExecutor.remaining_task_count = None

    @rule(table=st.none() | TABLE_NAMES)
    def scan_and_check(self, table):
        collection = self.collection
        metadata = self.write_table(table) if table and self.rows[table] else None
        summary = collection.scan(metadata=metadata, accept_missing=True)
        assert {failure.code for failure in summary.failures} <= {"row_not_applied"}
        for name, sheet in self.sheets.items():
            sidecar = collection.read(name)
            for column, values in self.values.items():
                assert sidecar.metadata.get(column) in values.get(sheet, {None}), (name, column)
            assert collection.get_dpi(name) in self.dpis.get(sheet, {None}), name
            assert collection.get_corrected_x(name) == self.corrected_xs.get(sheet), name
            assert collection.store.has_all_images(sidecar, "chain_lines")
        assert not collection.scan(metadata=metadata, dry_run=True).planned


def test_user_data_is_never_lost_or_misattached(monkeypatch):
    install_stand_ins(monkeypatch)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    run_state_machine_as_test(
        Housekeeping,
        settings=settings(
            max_examples=int(os.environ.get("ARCHIVETOOL_SEQUENCE_COUNT", 25)),
            stateful_step_count=12,
            suppress_health_check=list(HealthCheck),
        ),
    )
