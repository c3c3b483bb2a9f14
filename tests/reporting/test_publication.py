"""The figure of a match and the catalogue table."""

import csv
import io
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest

from archivetool.api.export import export_table
from archivetool.api.match import Matcher
from archivetool.errors import UsageError
from archivetool.records.segmentation import Page, Segmentation
from archivetool.records.watermarks import Watermarks
from archivetool.reporting.exports.catalogue import format_compartments
from archivetool.reporting.match_plot import CREATOR_KEYS, check_plot_path, compute_interval_limits
from archivetool.storage.result_store import ResultStore
from tests.reporting.sidecar_factories import (
    MOULD_INTERVALS_MM,
    make_box,
    make_sheet_sidecar,
    make_watermark,
    write_paper_sidecar,
)


@pytest.fixture
def mates(tmp_path):
    store = ResultStore(tmp_path / "results")
    write_paper_sidecar(store, "a.tif", MOULD_INTERVALS_MM, metadata={"Shelfmark": "GSA 25/W $1$"})
    write_paper_sidecar(store, "b.tif", (9.0, *MOULD_INTERVALS_MM))
    return store


def read_plot_text(path):
    if path.suffix == ".svg":
        return " ".join(ElementTree.parse(path).getroot().itertext())
    return pypdfium2.PdfDocument(path)[0].get_textpage().get_text_range()


@pytest.mark.parametrize("suffix", [".pdf", ".svg"])
def test_a_vector_plot_has_shelfmarks_and_a_scale_bar(mates, tmp_path, suffix):
    matcher, path = Matcher(mates.root, 10, None, False, "all", False), tmp_path / f"plot{suffix}"
    (request,) = matcher.resolve_queries(["a.tif"])
    matcher.plot_match(request, 1, path)
    text = read_plot_text(path)
    assert "GSA 25/W $1$" in text and "b.tif" in text and "50 mm" in text
    check_plot_path(path, CREATOR_KEYS)
    path.write_text("a master")
    with pytest.raises(UsageError, match="not an earlier plot"):
        check_plot_path(path, CREATOR_KEYS)


def test_an_edge_interval_does_not_flatten_the_plot():
    low, high = compute_interval_limits([np.array([9, 25, 26, 24.0]), np.array([25.2, 50, 24.1])])
    assert 23 < low < 24 and 26 < high < 27


@pytest.mark.parametrize(
    ("intervals_mm", "expected"),
    [
        ((14.2, 25, 26, 24), "[14.2] | 25.0 | 26.0 | 24.0"),
        ((25, 14, 26, None), "25.0 | 14.0 | 26.0 | ?"),
        ((14, 25), "14.0 | 25.0"),
        ((), ""),
    ],
)
def test_only_a_narrow_outer_interval_is_marked_as_an_edge(intervals_mm, expected):
    assert format_compartments(intervals_mm) == expected


def test_the_catalogue_has_a_row_for_each_mark_and_no_size_for_a_cropped_sheet(mates):
    for name, right in (("whole.tif", 900), ("cropped.tif", 999.5)):
        sidecar = make_sheet_sidecar(name, (31, 19.5, 35), laid=17.6, metadata={"shelfmark": "=1"})
        sidecar.segmentation = Segmentation(
            pages=[Page(polygon=make_box(100, 40, right, 760))], ornaments=[], masks={}
        )
        sidecar.watermarks = Watermarks(
            marks=[make_watermark(), make_watermark()][: 1 + (right == 900)]
        )
        mates.write(sidecar)
    table = csv.DictReader(io.StringIO(export_table(mates.root, "catalogue")))
    rows = {(row["id"], row["watermark"]): row for row in table}
    assert sorted(rows) == [
        *(("a.tif", ""), ("b.tif", ""), ("cropped.tif", "1")),
        *(("whole.tif", "1"), ("whole.tif", "2")),
    ]
    expected = {
        "shelfmark": "'=1",
        "sheet_height_mm": "90",
        "sheet_width_mm": "100",
        "chain_compartments_mm": "31.0 | 19.5 | 35.0",
        "laid_lines_per_20mm": "18",
        "watermark_height_mm": "30",
        "distance_to_chain_line_after_mm": "4.2",
    }
    assert {column: rows["whole.tif", "2"][column] for column in expected} == expected
    assert rows["cropped.tif", "1"]["sheet_width_mm"] == ""
    assert rows["a.tif", ""]["moldmate_group"] == rows["b.tif", ""]["moldmate_group"] != ""
