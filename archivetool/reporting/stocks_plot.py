"""Plots the laid density of each volume's leaves, with its runs of one stock."""

from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from archivetool.errors import ArchiveToolError, UsageError
from archivetool.records.stocks import Paper, Stocks, Volume
from archivetool.reporting.match_plot import PNG_SOFTWARE_TAG, check_plot_path
from archivetool.reporting.summary_fields import escape_control_characters

MAX_VOLUMES = 24
MAX_TITLE_LENGTH = 100
MARKERS = {"horizontal": "o", "vertical": "^"}
ODD_COLOUR = "#d53c00"
STOCK_COLOURS = [colormaps["tab10"](index) for index in (0, 2, 4, 5, 6, 8, 9)]
"""Excludes red and orange, which resemble `ODD_COLOUR`."""


def plot_stocks(path: Path, stocks: Stocks) -> None:
    """Write a PNG with one panel for each volume that shows laid lines."""
    check_plot_path(path)
    volumes = [volume for volume in stocks.volumes if any(leaf.period_px for leaf in volume.leaves)]
    if not volumes:
        raise ArchiveToolError("--plot: no volume shows laid lines")
    if len(volumes) > MAX_VOLUMES:
        raise UsageError(
            f"--plot draws at most {MAX_VOLUMES} volumes, not {len(volumes)}; choose with --include"
        )
    with rc_context({"text.parse_math": False}):
        figure = Figure((11, 0.5 + 2.6 * len(volumes)), layout="constrained")
        for axes, volume in zip(
            figure.subplots(len(volumes), squeeze=False)[:, 0], volumes, strict=True
        ):
            _draw_volume(axes, volume)
        styles = {
            f"{name} laid lines": (marker, "grey", "grey") for name, marker in MARKERS.items()
        }
        styles |= {"pooled": ("o", "grey", "white"), "odd leaf": ("o", ODD_COLOUR, ODD_COLOUR)}
        handles = [
            Line2D([], [], linestyle="", marker=marker, color=edge, markerfacecolor=face)
            for marker, edge, face in styles.values()
        ]
        figure.legend(handles, styles, loc="outside lower center", ncols=len(styles), frameon=False)
        try:
            figure.savefig(path, format="png", dpi=120, metadata={"Software": PNG_SOFTWARE_TAG})
        except OSError as error:
            raise ArchiveToolError(
                f"--plot {path}: cannot be written ({error.strerror})"
            ) from error


def _get_value(paper: Paper) -> float:
    return paper.per_20mm or paper.period_px or 0


def _draw_volume(axes: Axes, volume: Volume) -> None:
    labels = dict.fromkeys(run.stock for run in volume.runs)
    colours = {label: STOCK_COLOURS[i % len(STOCK_COLOURS)] for i, label in enumerate(labels)}
    for run in volume.runs:
        left, right, colour = run.first_leaf - 0.5, run.last_leaf + 0.5, colours[run.stock]
        axes.axvspan(left, right, color=colour, alpha=0.1, linewidth=0)
        axes.hlines(_get_value(run), left, right, color=colour)
        transform = axes.get_xaxis_transform()
        axes.text((left + right) / 2, 0.96, run.stock, transform=transform, ha="center", va="top")
    for change in volume.changes:
        axes.axvline(change.leaf - 0.5, color="grey", linewidth=1)
        axes.axvspan(change.earliest_leaf - 0.5, change.latest_leaf - 0.5, color="grey", alpha=0.2)
    for orientation, marker in MARKERS.items():
        leaves = [
            leaf for leaf in volume.leaves if leaf.period_px and leaf.orientation == orientation
        ]
        edges = [
            ODD_COLOUR if leaf.odd else colours.get(leaf.stock or "", "grey") for leaf in leaves
        ]
        faces = [
            "white" if leaf.evidence == "pooled" else edge
            for leaf, edge in zip(leaves, edges, strict=True)
        ]
        positions, values = [leaf.number for leaf in leaves], list(map(_get_value, leaves))
        axes.scatter(
            positions, values, 22, marker=marker, facecolors=faces, edgecolors=edges, zorder=3
        )
    for leaf in (volume.leaves[number - 1] for number in volume.odd_leaves):
        position = (leaf.number, _get_value(leaf))
        axes.annotate(str(leaf.number), position, (5, 0), textcoords="offset points", va="center")
    has_scale = any(leaf.per_20mm for leaf in volume.leaves)
    axes.margins(y=0.25)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title(
        escape_control_characters(volume.label or volume.id)[:MAX_TITLE_LENGTH], loc="left"
    )
    axes.set(
        xlim=(0.5, len(volume.leaves) + 0.5),
        xlabel="page" if volume.pairing == "none" else "leaf",
        ylabel="laid lines per 20 mm" if has_scale else "laid period (px)",
    )
