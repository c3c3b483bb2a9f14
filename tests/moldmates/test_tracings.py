import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import archivetool
from archivetool.api.index import update_index
from archivetool.errors import UsageError
from archivetool.moldmates.marks.alignment import MarkQuery
from archivetool.moldmates.marks.scoring import score_marks
from archivetool.moldmates.marks.shapes import build_mark, compute_image_matrix
from archivetool.moldmates.marks.shortlist import MarkShortlist
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.simulation.paper.watermark_views import simulate_detection
from tests.moldmates.sidecars import create_mould, create_sidecar, write_sidecars, write_tracing

CATALOGUE = ".archivetool/user-data/tracings/briquet"


@pytest.fixture(scope="module")
def catalogued(tmp_path_factory):
    """Sheets s/0 to s/2, and 9 tracings of which the first 3 are theirs. Odd ones have no scale."""
    directory, rng = tmp_path_factory.mktemp("catalogued"), np.random.default_rng(3)
    moulds = [create_mould(rng, has_watermark=True) for _ in range(9)]
    for number, mould in enumerate(moulds):
        path = directory / "briquet" / "vol 1" / f"{number}.png"
        write_tracing(rng, mould.watermark, path, has_scale=number % 2 == 0)
    sidecars = [create_sidecar(rng, f"s/{number}", moulds[number]) for number in range(3)]
    sidecars.append(create_sidecar(rng, "s/plain", create_mould(rng)))
    results = write_sidecars(directory / "results", sidecars)
    (directory / "dates.csv").write_text("file,Date,Place\n0.png,1502,=Troyes\n1.png,1488,\n")
    update_index(results, add_tracings=directory / "briquet", metadata=directory / "dates.csv")
    return results


@pytest.fixture
def results(catalogued, tmp_path):
    return shutil.copytree(catalogued, tmp_path / "results")


def test_each_sheet_ranks_its_own_tracing_first(catalogued, cli):
    output = cli("match", catalogued, "--from", "s", "--by", "watermark", "--json").stdout
    answers = [json.loads(line) for line in output.splitlines()]
    assert [answer["query"] for answer in answers] == ["s/0", "s/1", "s/2"]
    for number, answer in enumerate(answers):
        best, second = answer["matches"][:2]
        assert (best["id"], best["is_tracing"]) == (f"briquet/vol 1/{number}.png", True)
        assert best["by_proportions"] == (number == 1)
        assert best["expected_by_chance"] < 0.01 < second["expected_by_chance"]
    assert answers[0]["matches"][0]["metadata"] == {"Date": "1502", "Place": "=Troyes"}
    assert answers[0]["matches"][0]["watermark"]["size_ratio"] == pytest.approx(1, abs=0.03)


def test_a_drawing_is_a_query_and_is_plotted(catalogued, tmp_path, cli):
    with Image.open(catalogued / CATALOGUE / "vol 1/2.png") as image:
        image.transpose(Image.Transpose.TRANSVERSE).save(query := tmp_path / "drawing.png")
    arguments = (query, "--by", "watermark", "--against", "s", "--plot", tmp_path / "plot.png")
    _, _, best, *_ = cli("match", catalogued, *arguments).stdout.splitlines()
    assert best.split()[0] == "s/2"
    assert Image.open(tmp_path / "plot.png").width > 1000


def test_tracings_are_no_moldmates_and_a_sheet_without_a_mark_says_so(catalogued):
    assert not any(match.is_tracing for match in archivetool.match(catalogued, "s/0")[0].matches)
    assert archivetool.match(catalogued, "briquet/vol 1/0.png")[0].matches[0].id == "s/0"
    (answer,) = archivetool.match(catalogued, "s/plain", by="watermark")
    assert (answer.verdict, answer.coverage.tracings) == ("no_watermark", 9)


def test_the_index_is_rebuilt_from_the_stored_catalogue(results):
    before = archivetool.match(results, "s/0", by="watermark")
    (results / ".archivetool" / "index.sqlite").unlink()
    assert archivetool.match(results, "s/0", by="watermark") == before


def test_edits_of_the_stored_table_apply_and_survive_another_import(results, catalogued):
    table = results / CATALOGUE / "tracings.csv"
    rows = [row for row in table.read_text().splitlines() if "8.png" not in row]
    table.write_text("\n".join(rows).replace("1.png,,1488", "1.png,150,1489"))
    (answer,) = archivetool.match(results, "s/1", by="watermark")
    best = answer.matches[0]
    assert (answer.coverage.tracings, best.metadata, best.by_proportions) == (
        8,
        {"Date": "1489"},
        False,
    )
    assert update_index(results, add_tracings=catalogued.parent / "briquet").tracings == (1, 8, 0)
    assert archivetool.match(results, "s/1", by="watermark")[0].matches[0].metadata == best.metadata
    table.write_text("file\n../../../../s/0.json\n")
    with pytest.raises(UsageError, match="row 2: file must be a path inside"):
        archivetool.match(results, "s/1")


def test_unusable_files_are_named_and_the_others_added(results, tmp_path, cli):
    directory = tmp_path / "more"
    directory.mkdir()
    with pytest.raises(UsageError, match="holds no image file"):
        update_index(results, add_tracings=directory)
    shutil.copy(results / CATALOGUE / "vol 1/0.png", directory / "good.png")
    (directory / "torn.png").write_bytes(b"\x89PNG")
    Image.new("L", (50, 50), 255).save(directory / "blank.png")
    process = cli("index", results, "--add-tracings", directory, expect=3)
    assert "1 tracing(s) added" in process.stdout
    assert "torn.png: skipped" in process.stderr and "shows no drawing" in process.stderr
    with pytest.raises(UsageError, match="a source or a table has that name"):
        update_index(results, name="s", add_tracings=directory)


@settings(max_examples=16)
@given(st.integers(0, 1000), st.integers(0, 3), st.booleans(), st.floats(0.5, 3))
def test_alignment_recovers_any_orientation_and_scale(seed, turns, is_mirrored, scale):
    wires = [4 * wire for wire in generate_watermark(np.random.default_rng(seed))]
    matrix = np.linalg.matrix_power([[0, -1], [1, 0]], turns) @ np.diag([1 - 2 * is_mirrored, 1])
    moved = [wire @ matrix.T * scale + (300, -40) for wire in wires]
    query, candidates = build_mark(wires)[0], build_mark(moved)
    scores = score_marks(MarkQuery(query), candidates)
    best = scores.select((0, scores.motif.argmax()))
    back = compute_image_matrix(query, candidates[0], best.orientations, best.affine)
    # A symmetrical design fits in several orientations, all at the same scale.
    assert best.motif > 5 and best.same > best.twin
    assert abs(np.linalg.det(back)) ** -0.5 == pytest.approx(scale, rel=0.03)


def test_the_shortlist_keeps_fragments_without_a_scale():
    rng = np.random.default_rng(0)
    designs = [generate_watermark(rng) for _ in range(200)]
    shortlist = MarkShortlist.build(np.concatenate([build_mark(wires) for wires in designs]))
    kept_count = 0
    for number, wires in enumerate(designs[:20]):
        view = simulate_detection(rng, wires, is_fragment=True)
        query = MarkQuery(build_mark(view.wires, view.confidences)[0])
        kept_count += number in shortlist.select(query, np.ones(200, bool), 10)
    assert kept_count >= 17
