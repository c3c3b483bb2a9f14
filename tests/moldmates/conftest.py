import numpy as np
import pytest

import archivetool
from archivetool.api.index import update_index
from archivetool.simulation.paper.mould import Mould
from tests.moldmates.simulated import write_lines, write_photograph


@pytest.fixture
def added(tmp_path):
    """Index a table's text, and give the results folder."""

    def add(text, name="ruler.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        update_index(tmp_path / "results", tmp_path / name, **options)
        return tmp_path / "results"

    return add


@pytest.fixture(scope="session")
def scanned(tmp_path_factory):
    """Sheets a-0 to a-2 of one mould, b-0 of its twin and c-0 of another; a copy of a-0; two views
    of one sheet of a fourth mould; and an object with no lines. Their lines are the true ones."""
    directory, rng = tmp_path_factory.mktemp("scanned"), np.random.default_rng(5)
    first, other, last = (Mould.random(rng) for _ in range(3))
    moulds = {"a-0": first, "a-1": first, "a-2": first, "b-0": first.create_twin(rng), "c-0": other}
    moulds |= {"d-recto": last, "d-verso": last, "blank": other}
    sheets = directory / "sheets"
    lines = {
        name: write_photograph(rng, item, sheets / f"{name}.jpg", (190, 140), keystone_degrees=0)
        for name, item in moulds.items()
    }
    (sheets / "a-copy.jpg").write_bytes((sheets / "a-0.jpg").read_bytes())
    lines["a-copy"] = [("a-copy.jpg", *row[1:]) for row in lines["a-0"]]
    lines["blank"] = [("blank.jpg", "", "", "", "")]
    corrections = write_lines(
        directory / "lines.csv", [row for item in lines.values() for row in item]
    )
    (directory / "views.csv").write_text("file,sheet\nd-recto.jpg,D\nd-verso.jpg,D\n")
    archivetool.scan(
        sheets,
        directory / "results",
        only=["chain-lines"],
        workers=1,
        corrections=corrections,
        metadata=directory / "views.csv",
    )
    return directory / "results"
