import pytest

from archivetool.options import Options
from archivetool.pipeline.scale import settle_scale
from archivetool.pipeline.user_data.coordinator import create_option_values
from archivetool.records.chain_lines import ChainLines, LaidLines
from archivetool.records.ruler import GivenScale, Ruler
from archivetool.records.sidecar import Sidecar, Source

RULER = Ruler(start=(0, 0), end=(0, 900), px_per_mm=9)
OUTLINE = [(0, 0), (2000, 0), (2000, 3000), (0, 3000)]


def apply_scale_options(source, options):
    values = create_option_values(options)
    source.option_scale, source.scale_tags = values.option_scale, values.scale_tags


def settled(tag_dpi=None, options=None, spacing_px=250, **source):
    tag = tag_dpi and tag_dpi / 25.4
    record = ChainLines(lines=[], intervals_px=[spacing_px] * 3, laid_lines=LaidLines(period_px=10))
    source = Source(uri="a", sha256=None, width=9, height=9, tag_px_per_mm=tag, **source)
    apply_scale_options(source, Options(**options or {}))
    return settle_scale(Sidecar(id="a", source=source, chain_lines=record))


def test_each_source_of_scale_beats_the_next():
    evidence = {
        "metadata": {"given_scale": GivenScale(px_per_mm=7)},
        "option": {"options": {"dpi": 8 * 25.4}},
        "ruler": {"ruler": RULER},
        "iiif": {"iiif_px_per_mm": 10},
        "file": {"tag_dpi": 11 * 25.4},
    }
    for px_per_mm, origin in enumerate(list(evidence), 7):
        sidecar = settled(**{k: v for item in evidence.values() for k, v in item.items()})
        assert (sidecar.source.scale_from, sidecar.source.px_per_mm) == (
            origin,
            pytest.approx(px_per_mm),
        )
        assert sidecar.chain_lines.intervals_mm[0] == pytest.approx(250 / px_per_mm, abs=0.01)
        assert sidecar.chain_lines.laid_lines.per_20mm == pytest.approx(2 * px_per_mm)
        del evidence[origin]


@pytest.mark.parametrize(
    ("doubtful", "reason"),
    [
        ({"tag_dpi": 96, "spacing_px": 100}, "software"),
        ({"tag_dpi": 300, "has_exposure_data": True}, "cameras"),
        ({"tag_dpi": 600}, "10.6 mm apart"),
    ],
)
def test_a_doubtful_tag_gives_no_millimetres_unless_trusted(doubtful, reason):
    sidecar = settled(**doubtful)
    assert sidecar.source.px_per_mm is sidecar.chain_lines.intervals_mm is None
    assert reason in sidecar.source.scale_notes[0].message
    assert settled(options={"scale_tags": "trust"}, **doubtful).source.scale_from == "file"


def test_an_odd_spacing_from_the_user_is_kept_but_flagged():
    sidecar = settled(options={"dpi": 600})
    assert [note.code for note in sidecar.chain_lines.needs_review] == ["unusual_spacing"]
    apply_scale_options(sidecar.source, Options(dpi=250))
    assert settle_scale(sidecar).chain_lines.needs_review == []


def test_a_ruler_that_contradicts_the_tag_wins_and_says_so():
    source = settled(tag_dpi=400, ruler=RULER).source
    assert (source.px_per_mm, source.scale_notes[0].code) == (9, "ruler_contradicts_tag")


@pytest.mark.parametrize(
    ("size", "px_per_mm"), [("300x200", 10), ("200 x 300 mm", 10), ("300x210", None)]
)
def test_the_sheet_size_must_fit_both_sides(size, px_per_mm):
    source = settled(tag_dpi=254, options={"sheet_mm": size}, sheet_outline=OUTLINE).source
    assert source.px_per_mm == px_per_mm
    assert [note.code for note in source.scale_notes] == (
        [] if px_per_mm else ["sheet_size_disagrees"]
    )
