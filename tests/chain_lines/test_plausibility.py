import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivetool.analyses.chain_lines.plausibility import (
    MIN_TAG_PROBABILITY,
    compute_tag_probability,
)
from tests.sheets import simulate_sheet


@given(st.floats(20, 33), st.floats(0.8, 1.5), st.floats(40, 450))
def test_common_paper_is_plausible(spacing_mm, period_mm, side_mm):
    assert compute_tag_probability(spacing_mm, period_mm, side_mm) > MIN_TAG_PROBABILITY


def test_laid_period_and_sheet_size_decide_a_borderline_spacing():
    assert compute_tag_probability(35, 1.0, 300) > MIN_TAG_PROBABILITY
    assert compute_tag_probability(35, 2.0, 300) < MIN_TAG_PROBABILITY
    assert compute_tag_probability(35, 1.0, 900) < MIN_TAG_PROBABILITY


def test_tag_that_implies_coarse_paper_needs_confirmation(detect_sidecar):
    pixels = simulate_sheet(1, dpi=160, shape=(700, 900)).pixels
    sidecar = detect_sidecar(pixels, tag_dpi=100)
    assert sidecar.source.px_per_mm is sidecar.chain_lines.intervals_mm is None
    assert "unusual paper" in sidecar.source.scale_notes[0].message
    assert "--scale-tags trust" in sidecar.source.scale_notes[0].message
    trusted = detect_sidecar(pixels, tag_dpi=100, scale_tags="trust")
    assert trusted.source.px_per_mm == pytest.approx(100 / 25.4)
    assert min(trusted.chain_lines.intervals_mm) > 35
