from itertools import combinations

import cv2
import numpy as np
import pytest
from PIL import Image

import archivetool
from archivetool.analyses.chain_lines.analysis import measure_lines
from archivetool.analyses.chain_lines.geometry import Polyline
from archivetool.moldmates.likelihood import average_directions
from archivetool.moldmates.search import MIN_CANDIDATE_SCORE
from archivetool.moldmates.seeds import SeedTable, select_seeds
from archivetool.moldmates.wire_matching import WireMatcher, compute_wire_p_value
from archivetool.moldmates.wire_profiles import build_wire_profiles, whiten_traits
from archivetool.simulation.paper import surface_marks
from archivetool.simulation.paper.light_table import render_backlit_sheet
from archivetool.simulation.paper.mould import Mould
from archivetool.simulation.paper.structure import View
from archivetool.sources.images import open_image
from tests.moldmates.simulated import observe_traits, simulate_laid_wires


@pytest.fixture(scope="module")
def unrelated_profiles():
    rng = np.random.default_rng(0)
    return [
        whiten_traits(observe_traits(rng, simulate_laid_wires(rng), bands=2)) for _ in range(400)
    ]


def test_reversed_moldmate_aligns_across_a_missing_wire():
    rng = np.random.default_rng(1)
    observations = simulate_laid_wires(rng) + rng.normal(0, 1, (2, 4, 3, 320))
    reversed_traits = observations[1, ..., ::-1].copy()
    reversed_traits[:, 0] = np.roll(reversed_traits[:, 0], -1, axis=1)
    matcher, mate = (
        WireMatcher(whiten_traits(observations[0, ..., :200])),
        np.delete(reversed_traits, 200, axis=2),
    )
    straight, reverse = matcher.score([whiten_traits(mate)])[:, 0]
    assert straight < 0 and reverse > 50
    pairs = dict(matcher.align(whiten_traits(mate), 1).pairs.tolist())
    assert (pairs[20], pairs[190]) == (298, 129)


def test_unrelated_scores_respect_the_p_value_bound(unrelated_profiles):
    scores = np.hstack(
        [
            average_directions(WireMatcher(query).score(unrelated_profiles[5:]))
            for query in unrelated_profiles[:5]
        ]
    )
    for level in (0.0, 1.0, 3.0):
        assert (scores >= level).mean() <= 1.5 * compute_wire_p_value(np.array(level))


def test_the_same_print_on_other_paper_is_no_match():
    rng = np.random.default_rng(2)
    ink = rng.normal(0, 3, (6, 3, 200))
    query, candidate = (
        whiten_traits(observe_traits(rng, simulate_laid_wires(rng)) + ink) for _ in range(2)
    )
    assert WireMatcher(query).align(candidate, 0).correlation > 0.3
    assert WireMatcher(query).score([candidate]).max() < 3


def test_the_same_page_of_type_on_twin_moulds_is_no_match(tmp_path):
    """Its rows cross the whole sheet, as wires do. Only the first two sheets are of one mould."""
    rng, shape, px_per_mm = np.random.default_rng(6), (620, 460), 4.5
    page = surface_marks.draw_typescript(
        rng, shape, px_per_mm, rng.choice([1, 1, 1.5, 2], 40).cumsum() * 16.8
    )
    light = 1 - cv2.GaussianBlur(page, (0, 0), 0.8) / 290
    first, wires = Mould.random(rng), []
    for mould in [first, first, *(first.create_twin(rng) for _ in range(3))]:
        sheet = render_backlit_sheet(
            rng, mould, View(shape, px_per_mm, 0, rng.uniform(-15, 15, 2)), ink=0
        )
        Image.fromarray((sheet.pixels * light).astype(np.uint8)).save(tmp_path / "copy.png")
        result = measure_lines(
            open_image(tmp_path / "copy.png"), [Polyline(query, 1) for query in sheet.lines]
        )
        wires.append(build_wire_profiles(result.fingerprint))
    mates, *others = (
        average_directions(WireMatcher(query).score([candidate]))[0]
        for query, candidate in combinations(wires, 2)
    )
    assert mates > MIN_CANDIDATE_SCORE and max(others) < 2


@pytest.mark.parametrize("seed", range(40))
def test_wires_agree_whichever_is_the_query_and_however_a_sheet_lay(seed):
    rng = np.random.default_rng(seed)
    wires = simulate_laid_wires(rng)
    one, other = (observe_traits(rng, wires, noise=2, count=240) for _ in range(2))
    turned = other[..., ::-1].copy()
    turned[:, 0] = np.roll(turned[:, 0], -1, axis=1)

    def scores(query, sheet):
        return WireMatcher(whiten_traits(query)).score([whiten_traits(sheet)])[:, 0]

    plain = scores(one, other)
    assert scores(one, other[::-1] * 3) == pytest.approx(plain, abs=0.01)  # mirrored, and brighter
    assert scores(one, turned)[1] == pytest.approx(plain[0], rel=0.15)
    assert scores(other, one)[0] == pytest.approx(plain[0], rel=0.15)


def test_blank_profiles_match_nothing():
    blank = whiten_traits(np.zeros((4, 3, 100)))
    assert WireMatcher(blank).score([blank]).max() < 0


def test_seeds_find_mates_with_no_help_from_the_lines(unrelated_profiles):
    rng = np.random.default_rng(3)
    moulds = [simulate_laid_wires(rng) for _ in range(20)]
    queries, mates = (
        [whiten_traits(observe_traits(rng, query)) for query in moulds] for _ in range(2)
    )
    seeds = [select_seeds(query) for query in mates + unrelated_profiles]
    table = SeedTable.build(np.concatenate(seeds), np.array([len(query) for query in seeds]))
    firsts = [
        table.find_candidates(query, np.ones(len(seeds), bool), 1).tolist() for query in queries
    ]
    assert sum(first == [number] for number, first in enumerate(firsts)) >= 18


def test_the_fingerprint_tells_a_mould_from_its_twin(scanned):
    (answer,) = archivetool.match(scanned, "sheets/a-1.jpg")
    result = {match.id.removeprefix("sheets/"): match for match in answer.matches}
    assert set(list(result)[:3]) == {"a-0.jpg", "a-copy.jpg", "a-2.jpg"}
    assert result["a-2.jpg"].fingerprint_score > 10 > 2 > result["b-0.jpg"].fingerprint_score
    assert result["a-2.jpg"].expected_by_chance < 1e-4 < 0.01 < result["b-0.jpg"].expected_by_chance


def test_a_real_sheet_cropped_mirrored_and_resized_finds_its_original(reference_data, tmp_path):
    images = reference_data / "chain-lines" / "traced" / "images"
    names = [f"GSA_25-W_{number}_wm_detail_100.jpg" for number in (1361, 1386, 1362)]
    for name in names:
        archivetool.detect(images / name, tmp_path / "results", only=["chain-lines"])
    with Image.open(images / names[0]) as original:
        part = original.crop((130, 200, 560, 760)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        part.resize((590, 768), Image.Resampling.BICUBIC).save(tmp_path / "part.png")
    (answer,) = archivetool.match(tmp_path / "results", tmp_path / "part.png")
    best = answer.matches[0]
    assert (best.id, best.flip, best.by_proportions) == (names[0], "across", True)
    assert best.same_sheet and answer.verdict == "no_match"
