"""Plot the classes' spectra, each within a band of one standard deviation."""

import warnings

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from archivetool.records.layers import Layers

BACKGROUND = "#dddddd"
"""Grey keeps the paper's near-white curve visible."""
MAX_LABEL_LENGTH = 28
LEGEND_ROWS = 22


def plot_spectra(record: Layers) -> np.ndarray:
    """Return the plot as an RGB image. Its layout is fixed, as an automatic one draws twice."""
    classes = [layer_class for layer_class in record.classes if layer_class.spectrum]
    column_count = -(-len(classes) // LEGEND_ROWS)
    width_in = 6.4 + 2.5 * column_count
    figure = Figure(figsize=(width_in, 4.2))
    axes = figure.add_axes((0.8 / width_in, 0.12, 5.5 / width_in, 0.8), facecolor=BACKGROUND)
    band_numbers = record.list_band_numbers()
    positions = np.array(record.wavelengths_nm or band_numbers, float)
    gaps = np.flatnonzero(np.diff(band_numbers) > 1) + 1  # a curve is broken at bad bands
    for layer_class in classes:
        x, median, spread = (
            np.insert(np.array(values, float), gaps, np.nan)
            for values in (positions, layer_class.spectrum, layer_class.spectrum_sd)
        )
        colour = layer_class.colour
        axes.fill_between(x, median - spread, median + spread, color=colour, alpha=0.25, lw=0)
        label = f"{layer_class.id} {layer_class.name[:MAX_LABEL_LENGTH]}"
        axes.plot(x, median, ".-" if len(x) < 20 else "-", color=colour, label=label)
    axes.set(
        xlabel="wavelength (nm)" if record.wavelengths_nm else "band", ylabel=record.spectra_are
    )
    axes.locator_params(nbins=6)
    axes.xaxis.set_label_coords(0.5, -0.08)
    axes.yaxis.set_label_coords(-0.1, 0.5)
    axes.set_title("median and standard deviation", y=1, fontsize="medium")
    legend = figure.legend(
        loc="upper left",
        bbox_to_anchor=(6.3 / width_in, 0.94),
        ncols=max(column_count, 1),
        facecolor=BACKGROUND,
        fontsize="small",
        labelspacing=0.3,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # missing-glyph warnings
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
