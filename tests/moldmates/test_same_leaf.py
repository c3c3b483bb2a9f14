import csv
from itertools import combinations

import cv2
import numpy as np
import pytest
from PIL import Image

import archivetool
from archivetool.api.groups import find_moldmate_groups
from archivetool.imaging.formation import extract_formation
from archivetool.moldmates.same_leaf import FormationMap, register_formations
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View
from archivetool.sources.images import open_image
from tests.moldmates.simulated import write_lines

SHAPE, PX_PER_MM = (640, 760), 4.0
FLIPS = [np.diag([x, y]) for x in (1, -1) for y in (1, -1)]


def render_leaf(rng, mould, ink=0.5):
    """Return the pixels of a new leaf, and the ends of its chain lines."""
    sheet = render_backlit_sheet(rng, mould, View(SHAPE, PX_PER_MM), ink=ink)
    return sheet.pixels, np.array([line[[0, -1]] for line in sheet.lines if len(line) > 60])


def load_formation(path, pixels, ends):
    Image.fromarray(pixels).save(path)
    interval_px = float(np.median(np.abs(np.diff(ends[:, 0, 0]))))
    return FormationMap(extract_formation(open_image(path), interval_px, list(ends)), [])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A leaf, a smaller mirrored JPEG of a part of it, and a moldmate, all without metadata."""
    directory, rng = tmp_path_factory.mktemp("leaves"), np.random.default_rng(4)
    (sheets := directory / "s").mkdir()
    mould = Mould.random(rng)
    views = {"leaf.png": render_leaf(rng, mould), "mate.png": render_leaf(rng, mould)}
    pixels, ends = views["leaf.png"]
    matrix = np.array([[-0.85, 0.01, 560], [0.01, 0.85, -60]])
    ends = ends @ matrix[:, :2].T + matrix[:, 2]
    ends[..., 1] = ends[..., 1].clip(0, 419)
    is_shown = ((ends[..., 0] > 5) & (ends[..., 0] < 435)).all(axis=1)
    views["verso.jpg"] = cv2.warpAffine(pixels, matrix, (440, 420)), ends[is_shown]
    rows = []
    for name, (pixels, ends) in views.items():
        Image.fromarray(pixels).save(sheets / name)
        rows += [(name, *line) for line in ends.reshape(-1, 4).round(1).tolist()]
    corrections = write_lines(directory / "lines.csv", rows)
    archivetool.scan(
        sheets, directory / "r", only=["chain-lines"], workers=1, corrections=corrections
    )
    return directory / "r"


def test_a_mirrored_crop_is_the_same_sheet_and_a_moldmate_is_not(results):
    (answer,) = archivetool.match(results, "verso.jpg")
    matches = {match.id: match for match in answer.matches}
    assert (matches["s/leaf.png"].same_sheet, matches["s/leaf.png"].flip) == (True, "across")
    assert matches["s/leaf.png"].formation_correlation > 0.4
    assert not matches["s/mate.png"].same_sheet
    assert answer.message.startswith("1 of 1 sheet(s)")


def test_groups_count_a_leaf_once(results):
    grouping = find_moldmate_groups(results)
    (group,) = grouping.groups
    assert {member.id: member.same_sheet for member in group.members} == {
        "s/leaf.png": ["s/verso.jpg"],
        "s/mate.png": [],
    }
    assert grouping.same_sheets == [["s/leaf.png", "s/verso.jpg"]]


def test_one_print_at_one_place_on_moldmates_is_two_leaves(tmp_path):
    rng = np.random.default_rng(1)
    mould = Mould.random(rng)
    strokes = cv2.GaussianBlur(rng.normal(size=SHAPE).astype(np.float32), (0, 0), 2.5)
    transmission = 1 - 0.8 * cv2.GaussianBlur(np.float32(np.abs(strokes) < 0.02), (0, 0), 0.7)
    maps = []
    for number in range(3):
        pixels, ends = render_leaf(rng, mould, ink=0)
        printed = (pixels * transmission).astype(np.uint8)
        maps.append(load_formation(tmp_path / f"{number}.png", printed, ends))
    for pair in combinations(maps, 2):
        registration = register_formations(*pair, FLIPS)
        assert not (registration and registration.is_same_leaf)
    copy = load_formation(tmp_path / "copy.jpg", printed, ends)
    assert register_formations(maps[-1], copy, FLIPS).is_same_leaf


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_uniform_image_has_no_formation(tmp_path, level):
    Image.new("L", (400, 300), level).save(tmp_path / "flat.png")
    assert extract_formation(open_image(tmp_path / "flat.png")) is None


def test_real_rectos_and_versos_register_and_other_leaves_do_not(reference_data):
    directory = reference_data / "chain-lines" / "reflected"
    with (directory / "leaves.csv").open() as table:
        names = [row["file"] for row in csv.DictReader(table)][:6]
    maps = [
        FormationMap(extract_formation(open_image(directory / "images" / n)), []) for n in names
    ]
    for first, second in combinations(range(6), 2):
        scale = maps[first].cell_px / maps[second].cell_px
        registration = register_formations(maps[first], maps[second], [FLIPS[2] * scale])
        assert bool(registration and registration.is_same_leaf) == (first // 2 == second // 2)


def test_real_leaves_under_one_dense_print_are_two_leaves(reference_data, tmp_path):
    directory = reference_data / "chain-lines" / "inked" / "images"
    paths = [directory / f"GSA_25-W_{number}_wm_detail_100.jpg" for number in (1361, 1387, 1400)]
    Image.open(paths[0]).save(copy_path := tmp_path / "copy.jpg", quality=80)
    *maps, copy = (FormationMap(extract_formation(open_image(p)), []) for p in (*paths, copy_path))
    for first, second in combinations(maps, 2):
        registration = register_formations(
            first, second, [np.eye(2) * first.cell_px / second.cell_px]
        )
        assert registration and not registration.is_same_leaf
    assert register_formations(maps[0], copy, FLIPS).is_same_leaf
