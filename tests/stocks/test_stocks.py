"""Runs, changes, odd leaves and formats, from sidecars with given laid periods."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from archivetool.records.chain_lines import ChainLines, LaidLines, Leaf
from archivetool.records.iiif import IiifOrigin
from archivetool.records.laid_candidate import LaidCandidate
from archivetool.records.segmentation import Page, Segmentation
from archivetool.records.sidecar import Sidecar, Source
from archivetool.simulation.books import generate_book
from archivetool.stocks.formats import list_formats
from archivetool.stocks.pages import collect_volumes
from archivetool.stocks.volumes import analyse_volume
from archivetool.storage.result_store import ResultStore


def build_leaf(period_mm, px_per_mm=10, orientation="horizontal", significance=None, **fields):
    """Return a leaf with laid lines, or with a weak candidate if `significance` is given."""
    evidence = {"period_px": period_mm and period_mm * px_per_mm, "orientation": orientation}
    if period_mm and significance:
        fields["laid_candidate"] = LaidCandidate(**evidence, significance=significance)
    elif period_mm:
        fields["laid_lines"] = LaidLines(**evidence)
    return Leaf(lines=[], **fields)


def build_sidecar(object_id, period_mm, px_per_mm=10, has_scale=True, **options):
    source = Source(uri="file:///a", sha256=None, width=120 * px_per_mm, height=170 * px_per_mm)
    source.px_per_mm = px_per_mm if has_scale else None
    record = ChainLines(**dict(build_leaf(period_mm, px_per_mm, **options)))
    return Sidecar(id=object_id, source=source, chain_lines=record)


def build_book(periods_mm, name="book", **options):
    return [
        build_sidecar(f"{name}/p{number}.tif", period_mm, **options)
        for number, period_mm in enumerate(periods_mm, 1)
    ]


def analyse_book(sidecars, pages_per_leaf=None):
    return analyse_volume(*collect_volumes(sorted(sidecars, key=lambda s: s.id)), pages_per_leaf)


def list_runs(volume):
    return [(run.stock, run.first_leaf, run.last_leaf) for run in volume.runs]


def test_changes_in_simulated_books_are_found_within_one_leaf():
    found_count = false_count = 0
    for seed in range(20):
        book = generate_book(np.random.default_rng(seed))
        changes = [change.leaf - 1 for change in analyse_book(build_book(book.periods_mm)).changes]
        hits = sum(
            any(abs(change - index) <= 1 for change in changes) for index in book.change_indices
        )
        found_count, false_count = found_count + hits, false_count + len(changes) - hits
    assert found_count >= 0.95 * 20 * 4 and false_count <= 4


def test_a_single_odd_leaf_is_shown_and_is_not_a_change():
    sidecars = build_book([1.1, *[1.0] * 9, 0.9, *[1.0] * 9])
    sidecars[5] = build_sidecar(sidecars[5].id, 1.0, orientation="vertical")
    volume = analyse_book(sidecars)
    assert (volume.odd_leaves, volume.changes) == ([1, 6, 11], [])
    assert volume.leaves[10].per_20mm == 22.2 and volume.leaves[10].stock is None


def test_a_returning_stock_keeps_its_label_and_a_gap_widens_the_change():
    volume = analyse_book(build_book([None, *[1.0] * 5, *[None] * 4, *[1.1] * 5, *[1.0] * 5, None]))
    assert list_runs(volume) == [("A", 2, 8), ("B", 9, 15), ("A", 16, 20)]
    assert [(c.earliest_leaf, c.latest_leaf) for c in volume.changes] == [(7, 11), (16, 16)]


def test_weak_peaks_count_only_where_neighbours_agree():
    rng = np.random.default_rng(0)
    periods = np.repeat([1.0, 1.08], 20) * rng.normal(1, 0.01, 40)
    periods[[5, 30]] = 0.6, 1.7
    volume = analyse_book(build_book(periods, significance=4.5))
    assert list_runs(volume) == [("A", 1, 20), ("B", 21, 40)] and not volume.odd_leaves
    assert [leaf.number for leaf in volume.leaves if leaf.evidence != "pooled"] == [6, 31]
    noise = analyse_book(build_book(np.exp(rng.uniform(-1, 1, 300)), significance=4))
    assert not noise.runs and not any(leaf.period_px for leaf in noise.leaves)


@pytest.mark.parametrize("has_scale", [True, False])
def test_a_change_of_resolution_is_not_a_change_of_paper(has_scale):
    sidecars = [
        build_sidecar(f"book/{number}.tif", 1.0, 10 if number < 12 else 15, has_scale)
        for number in range(20)
    ]
    (run,) = analyse_book(sidecars).runs
    assert (run.period_px, run.per_20mm) == (10, 20 if has_scale else None)


def test_sides_are_paired_by_label_by_paper_or_by_option():
    names = ["cover", "f1r", "f1v", "f2r", "f3v", "f10 recto", "f10 verso"]
    volume = analyse_book([build_sidecar(f"book/{name}.tif", 1.0) for name in names])
    assert (volume.pairing, [len(leaf.pages) for leaf in volume.leaves]) == (
        "labels",
        [1, 2, 1, 1, 2],
    )
    rng = np.random.default_rng(0)
    periods = [None, *(rng.normal(1, 0.015, 30).repeat(2) * rng.normal(1, 0.002, 60))]
    volume = analyse_book(sidecars := build_book(periods))
    assert (volume.pairing, volume.leaves[1].pages) == ("paper", ["book/p2.tif", "book/p3.tif"])
    assert analyse_book(sidecars, 2).leaves[0].pages == ["book/p1.tif", "book/p2.tif"]
    assert analyse_book(build_book(rng.normal(1, 0.015, 60))).pairing == "none"


def test_manifests_files_and_openings_are_in_page_order():
    canvases = [
        build_sidecar(f"iiif/m/{name}", period)
        for name, period in zip("abc", (1.2, 1, None), strict=True)
    ]
    for sidecar, number in zip(canvases, (2, 1, 1), strict=True):
        sidecar.source.iiif = IiifOrigin(canvas_number=number, manifest_label="Herbal")
    opening = build_sidecar("scans/x.pdf.p0001", 1.0, outline=[(600, 0), (1200, 0)])
    opening.chain_lines.other_leaves = [build_leaf(1.25, outline=[(0, 0), (600, 0)])]
    manifest, pdf = map(analyse_volume, collect_volumes([*canvases, opening]))
    assert (manifest.label, [leaf.pages for leaf in manifest.leaves]) == (
        "Herbal",
        [["iiif/m/b"], ["iiif/m/a"]],
    )
    assert (pdf.id, [leaf.per_20mm for leaf in pdf.leaves]) == ("scans/x.pdf", [16, 20])


@pytest.mark.parametrize(
    ("orientation", "height_mm", "expected"),
    [
        ("horizontal", None, ["folio", "octavo", "18mo", "32mo"]),
        ("horizontal", 320, ["folio"]),
        ("horizontal", 200, ["octavo"]),
        ("vertical", 280, ["quarto"]),
        ("vertical", 130, ["12mo", "16mo"]),
        (None, 200, []),
    ],
)
def test_formats_follow_from_orientation_and_height(orientation, height_mm, expected):
    assert list_formats(orientation, height_mm, has_outline=True) == expected


def test_the_page_outline_gives_the_height():
    sidecar = build_sidecar("book/1.tif", 1.0, orientation="vertical")
    sidecar.segmentation = Segmentation(pages=[Page(polygon=[(0, 100), (9, 1400)])], ornaments=[])
    (leaf,) = analyse_book([sidecar]).leaves
    assert (leaf.height_mm, leaf.formats) == (130, ["12mo", "16mo"])


@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, 0.5, 1.0, 1.03, 1.08, 1.2]),
            st.sampled_from(["horizontal", "vertical"]),
            st.sampled_from([None, 3, 7]),
            st.integers(1, 6),
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([None, 2]),
)
def test_runs_are_contiguous_and_every_page_is_listed_once(blocks, pages_per_leaf):
    pages = [block[:3] for block in blocks for _ in range(block[3])]
    sidecars = [
        build_sidecar(
            f"book/{number}.tif", period, orientation=orientation, significance=significance
        )
        for number, (period, orientation, significance) in enumerate(pages)
    ]
    volume = analyse_book(sidecars, pages_per_leaf)
    assert [page for leaf in volume.leaves for page in leaf.pages] == [s.id for s in sidecars]
    assert all(run.first_leaf <= run.last_leaf for run in volume.runs)
    assert [run.last_leaf + 1 for run in volume.runs[:-1]] == [c.leaf for c in volume.changes]
    assert all(c.earliest_leaf <= c.leaf <= c.latest_leaf for c in volume.changes)


def test_the_command_prints_a_table_json_and_a_plot(cli, tmp_path):
    store, plot = ResultStore(tmp_path / "out"), tmp_path / "stocks.png"
    periods = [*[1.0] * 5, 0.8, *[1.0] * 4, *[1.1] * 6]
    for sidecar in build_book(periods, "$[b]ook$") + build_book([None] * 2, "parchment"):
        store.write(sidecar)
    text = cli("stocks", store.root, "--plot", plot).stdout
    assert "A changes to B at page 11 ($[b]ook$/p11.tif)" in text and "Page 6 " in text
    assert "parchment: 2 page(s), none of which shows laid lines" in text
    assert Image.open(plot).width > 1000
    (volume,) = json.loads(cli("stocks", store.root, "--json", "--include", "*ook*").stdout)[
        "volumes"
    ]
    assert [run["per_20mm"] for run in volume["runs"]] == [20, 18.2]
    assert "matches no id" in cli("stocks", store.root, "--include", "x", expect=2).stderr
    Image.new("L", (9, 9)).save(plot)
    assert "not an earlier plot" in cli("stocks", store.root, "--plot", plot, expect=2).stderr
