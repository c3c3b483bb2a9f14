"""Plot two sheets side by side, aligned, above their watermarks, intervals and laid wires."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from archivetool.errors import ArchiveToolError, UsageError
from archivetool.imaging.drawing import BLUE, RED
from archivetool.moldmates.marks.shapes import unpack_points
from archivetool.moldmates.sheets import Sheet
from archivetool.moldmates.wire_profiles import WHOLE, unpack_profiles
from archivetool.records.fingerprint import TRAITS
from archivetool.records.moldmates import MarkAlignment, Match, format_expected_count
from archivetool.reporting.aligned_papers import PaperView, fit_canvas, warp_paper
from archivetool.reporting.match_wording import RELATION_NAMES, describe_flip
from archivetool.reporting.summary_fields import escape_control_characters, format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = [tuple(np.divide(colour, 255)) for colour in (BLUE, RED)]
MIN_DRAWN_CONFIDENCE = 0.4
PNG_SOFTWARE_TAG = "archivetool match"
"""Identifies a file as an earlier plot, which may be overwritten."""
CREATOR_KEYS = {".png": "Software", ".pdf": "Creator", ".svg": "Creator"}
CREATOR_SEARCH_BYTES = 1 << 16
"""The creator is in the head of a PNG or SVG file, and in the tail of a PDF file."""
SCALE_BARS_MM = (5, 10, 20, 50, 100)
MAX_PLOTTED_DEVIATION = 0.2
"""An interval that differs from its sheet's median by more is printed instead of drawn."""


def check_plot_path(path: Path, suffixes: Collection[str] = (".png",)) -> None:
    """Raise `UsageError` unless `path` is a new file or an earlier plot, to protect masters."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"--plot {path}: give a file name that ends in {', '.join(suffixes)}")
    if not path.exists():
        return
    try:
        with path.open("rb") as file:
            head = file.read(CREATOR_SEARCH_BYTES)
            file.seek(max(path.stat().st_size - CREATOR_SEARCH_BYTES, 0))
            is_previous_plot = PNG_SOFTWARE_TAG.encode() in head + file.read()
    except OSError:
        is_previous_plot = False
    if not is_previous_plot:
        raise UsageError(f"--plot {path}: it exists, and is not an earlier plot; give another name")


def plot_match(
    path: Path,
    sheets: Sequence[Sheet],
    views: Sequence[PaperView | None],
    match: Match,
    labels: Sequence[str],
) -> None:
    """Write `match` to `path` as PNG, PDF or SVG. The query comes first in each sequence."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    labels = list(map(escape_control_characters, labels))
    heights = {"papers": 6.5 * any(views), "marks": 5.0 * bool(match.watermark)}
    heights["intervals"] = 1.9 * all(len(sheet.intervals) for sheet in sheets)
    heights |= dict.fromkeys(TRAITS, 1.1 * bool(match.wire_pairs))
    rows = [name for name, height in heights.items() if height]
    style = {"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42, "svg.fonttype": "none"}
    with rc_context(style):  # type: ignore[arg-type]
        figure = Figure((11, sum(heights.values()) + 0.8), layout="constrained")
        axes = figure.subplot_mosaic(
            [["0", "1"] if name == "papers" else [name, name] for name in rows],
            height_ratios=[heights[name] for name in rows],
        )
        figure.suptitle(_format_title(match))
        if any(views):
            _draw_papers([axes["0"], axes["1"]], sheets, views, match, labels)
        if match.watermark:
            _draw_marks(axes["marks"], sheets, match.watermark, labels)
        if "intervals" in axes:
            _draw_intervals(axes["intervals"], sheets, match, labels)
        if match.wire_pairs:
            _draw_wires([axes[trait] for trait in TRAITS], sheets, match)
        suffix = path.suffix.lower()
        metadata = {CREATOR_KEYS[suffix]: PNG_SOFTWARE_TAG}
        try:
            figure.savefig(path, format=suffix[1:], dpi=200, metadata=metadata)
        except OSError as error:
            raise ArchiveToolError(
                f"{path}: cannot be written ({error.strerror}); give --plot another path"
            ) from error


def _format_title(match: Match) -> str:
    parts = [
        "The same sheet" if match.same_sheet else f"Score {match.score:.1f}",
        f"expected by chance: {format_expected_count(match.expected_by_chance)}",
    ]
    if match.line_pairs:
        parts.append(format_count(match.shared_intervals, "shared interval"))
    if match.twin_mould:
        parts.append("a twin mould")
    if match.fingerprint_score is not None:
        agree = f"{match.shared_wires} laid wires agree (r = {match.wire_correlation})"
        parts.append(agree if match.shared_wires else "the laid wires do not agree")
    return ";  ".join(parts) + f"\nThe second sheet: {describe_flip(match)}"


def _draw_papers(
    panels: Sequence["Axes"],
    sheets: Sequence[Sheet],
    views: Sequence[PaperView | None],
    match: Match,
    labels: Sequence[str],
) -> None:
    """Draw the aligned paper images, each with its chain lines marked at both ends."""
    present = [view for view in views if view]
    canvas = fit_canvas(present[0].leaf, [(view.leaf, match) for view in present[1:]])
    matrices = iter(canvas.matrices)
    for panel, sheet, view, label, colour in zip(
        panels, sheets, views, labels, COLOURS, strict=True
    ):
        panel.set_axis_off()
        panel.set_title(label, color=colour)
        if not view:
            panel.text(0.5, 0.5, "no paper image", ha="center", color="grey")
            continue
        matrix = next(matrices)
        panel.imshow(warp_paper(view, matrix, canvas.size), cmap="gray", vmin=40, vmax=215)
        endpoints = view.leaf.line_ends @ matrix[:, :2].T + matrix[:, 2]
        panel.plot(*endpoints.reshape(-1, 2).T, "|", color=colour, markersize=14, mew=1.5)
        if sheet.has_scale and (px_per_mm := view.leaf.sidecar.source.px_per_mm):
            canvas_px_per_mm = px_per_mm * np.linalg.norm(matrix[0, :2])
            _draw_scale_bar(panel, canvas_px_per_mm, canvas.size[0])


def _draw_scale_bar(panel: "Axes", px_per_mm: float, width_px: float) -> None:
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    length_mm = min(SCALE_BARS_MM, key=lambda length: abs(length * px_per_mm - width_px / 4))
    bar = AnchoredSizeBar(
        panel.transData, length_mm * px_per_mm, f"{length_mm} mm", "lower left", 0.4, sep=4
    )
    panel.add_artist(bar)


def _draw_marks(
    panel: "Axes", sheets: Sequence[Sheet], alignment: MarkAlignment, labels: Sequence[str]
) -> None:
    """Overlay the wires of both sheets in the query's pixels."""
    matrices = np.eye(3)[:2], np.array(alignment.matrix)
    for sheet, matrix, colour in zip(sheets, matrices, COLOURS, strict=True):
        positions, angles, confidences = unpack_points(sheet.marks)
        half_steps = np.exp(1j * angles) * sheet.marks["step"][:, None] / 2
        ends = np.stack([positions - half_steps, positions + half_steps, positions * np.nan], -1)
        ends = (
            ends * sheet.marks["unit_px"][:, None, None] + sheet.marks["origin_px"][:, None, None]
        )
        ends = ends[confidences >= min(MIN_DRAWN_CONFIDENCE, np.median(confidences))].ravel()
        x, y = matrix @ [ends.real, ends.imag, np.ones(len(ends))]
        panel.plot(x, y, color=colour, linewidth=1.4, alpha=0.85)
    panel.legend(panel.lines, labels, fontsize=8, loc="upper right")
    relation = RELATION_NAMES[alignment.relation]
    panel.set_title(f"Watermarks: {relation}; {alignment.agreement:.0%} agreement")
    if np.isfinite(size_mm := float(sheets[0].marks["size_mm"][0])):
        _draw_scale_bar(panel, abs(sheets[0].marks["unit_px"][0]) / size_mm, panel.dataLim.width)
    panel.set_aspect("equal", "datalim")
    panel.invert_yaxis()
    panel.set_axis_off()


def _draw_intervals(
    panel: "Axes", sheets: Sequence[Sheet], match: Match, labels: Sequence[str]
) -> None:
    """Draw each interval as a step between its two lines, along the query's width."""
    in_mm = not match.by_proportions
    lines = [np.concatenate([[0], sheet.intervals.cumsum()]) for sheet in sheets]
    if not in_mm:
        lines = [item / np.median(np.diff(item)) for item in lines]
    if len(match.line_pairs) > 1:
        first_numbers = [sheet.first_line + 1 for sheet in sheets]
        query_numbers, candidate_numbers = np.subtract(match.line_pairs, first_numbers).T
        scale_factor = np.polyfit(lines[1][candidate_numbers], lines[0][query_numbers], 1)[0]
        lines[1] = lines[1] * (np.sign(scale_factor) if in_mm else scale_factor)
        lines[1] = np.sort(
            lines[1] + (lines[0][query_numbers] - lines[1][candidate_numbers]).mean()
        )
    low, high = compute_interval_limits([np.diff(positions) for positions in lines])
    for positions, colour, side in zip(lines, COLOURS, ("right", "left"), strict=True):
        intervals, centres = np.diff(positions), (positions[1:] + positions[:-1]) / 2
        is_outside = (intervals < low) | (intervals > high)
        steps = np.where(is_outside, np.nan, intervals)
        panel.stairs(steps, positions, baseline=None, color=colour, linewidth=1.6)
        for centre, interval in zip(centres[is_outside], intervals[is_outside], strict=True):
            arrow, y = (
                ("\N{DOWNWARDS ARROW}", 0.03) if interval < low else ("\N{UPWARDS ARROW}", 0.88)
            )
            text, transform = f"{arrow}{interval:.3g}", panel.get_xaxis_transform()
            panel.text(centre, y, text, color=colour, ha=side, transform=transform)
    unit = "mm" if in_mm else "median intervals"
    panel.set(xlabel=f"across the chain lines ({unit})", ylabel=f"interval ({unit})")
    panel.set(xlim=(min(map(min, lines)), max(map(max, lines))), ylim=(low, high))
    panel.legend(panel.patches, labels, fontsize=8)


def compute_interval_limits(interval_sets: Sequence[np.ndarray]) -> tuple[float, float]:
    """Return axis limits for the regular intervals, which an edge interval would flatten."""
    deviations = [
        values / np.quantile(values, 0.5, method="higher") - 1 for values in interval_sets
    ]
    regular = np.concatenate(interval_sets)[
        np.abs(np.concatenate(deviations)) <= MAX_PLOTTED_DEVIATION
    ]
    margin = 0.25 * np.ptp(regular) + 0.005 * regular.mean()
    return float(regular.min() - margin), float(regular.max() + margin)


def _draw_wires(panels: Sequence["Axes"], sheets: Sequence[Sheet], match: Match) -> None:
    profiles = [unpack_profiles(sheet.wires)[:, WHOLE] for sheet in sheets]
    query_numbers, candidate_numbers = np.transpose(match.wire_pairs)
    wires, is_reversed = (
        np.arange(query_numbers[0], query_numbers[-1] + 1),
        match.flip in ("along", "both"),
    )
    # The count slips only between the pairs' blocks, which run backwards for a turned sheet.
    block = (
        np.searchsorted(query_numbers, wires, "left")
        if is_reversed
        else np.searchsorted(query_numbers, wires, "right") - 1
    )
    counterparts = candidate_numbers[block] + (wires - query_numbers[block]) * (
        -1 if is_reversed else 1
    )
    for trait, panel in enumerate(panels):
        positions = (counterparts - (is_reversed and trait == 0)).clip(0, len(profiles[1]) - 1)
        panel.plot(profiles[0][:, trait], color=COLOURS[0], linewidth=0.9)
        panel.plot(wires, profiles[1][positions, trait], color=COLOURS[1], linewidth=0.9, alpha=0.8)
        panel.set(ylabel=TRAITS[trait], yticks=[], xlim=(0, len(profiles[0])))
    panels[-1].set_xlabel("laid wires of the query")
