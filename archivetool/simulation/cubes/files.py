"""Write a simulated drawing as captures, references, labels and ground truth."""

from pathlib import Path

import numpy as np

from archivetool.simulation.cubes.camera import BLUE_FOCUS_NM, RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import CHALK, CLASS_NAMES, DILUTED_CHALK, simulate_drawing
from archivetool.simulation.cubes.labelling import sample_stroke_labels
from archivetool.storage.image_encoding import write_image
from archivetool.tables import format_csv

REFERENCE_LINES = 12
REFOCUSING_SHIFT_PX = (1.6, -0.9)
DATA_TYPES = {"uint8": 1, "int16": 2, "float32": 4, "float64": 5, "uint16": 12}
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def format_envi_header(
    shape: tuple[int, ...], dtype: str, interleave: str, wavelengths_nm: np.ndarray | None
) -> str:
    bands, lines, samples = shape
    text = (
        f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\nheader offset = 0\n"
        f"file type = ENVI Standard\ndata type = {DATA_TYPES[dtype]}\n"
        f"interleave = {interleave}\nbyte order = 0\n"
    )
    if wavelengths_nm is not None:
        listed = ", ".join(f"{nm:.2f}" for nm in wavelengths_nm)
        text += f"wavelength units = nm\nwavelength = {{{listed}}}\n"
    return text


def write_envi(
    header: Path,
    cube: np.ndarray,
    wavelengths_nm: np.ndarray | None = None,
    interleave: str = "bil",
) -> Path:
    """Write `cube` (bands, rows, columns) to `header` and its data file; return `header`."""
    header.write_text(format_envi_header(cube.shape, cube.dtype.name, interleave, wavelengths_nm))
    np.ascontiguousarray(cube.transpose(AXES[interleave])).tofile(header.with_suffix(".raw"))
    return header


def write_drawing(
    directory: Path, seed: int, size_px: int = 256, bands: int = 258, *, second_focus: bool = True
) -> Path:
    """Write a drawing to `directory`, and return the header that the labels align with."""
    directory.mkdir(parents=True, exist_ok=True)
    drawing, camera = simulate_drawing(seed, size_px), make_camera(seed, size_px, bands)
    captures = {"drawing": (RED_FOCUS_NM, (0.0, 0.0))}
    if second_focus:
        captures["drawing-blue"] = (BLUE_FOCUS_NM, REFOCUSING_SHIFT_PX)
    for name, (focus_nm, shift_px) in captures.items():
        for prefix, cube in {
            "": camera.capture(drawing.reflectance, focus_nm, shift_px),
            "WHITEREF_": camera.capture_white(REFERENCE_LINES),
            "DARKREF_": camera.capture_dark(REFERENCE_LINES),
        }.items():
            write_envi(directory / f"{prefix}{name}.hdr", cube, camera.wavelengths_nm)
    for name, image in {
        "truth": drawing.truth,
        "chalk": drawing.layers[CHALK] | drawing.layers[DILUTED_CHALK],
        "labels": sample_stroke_labels(drawing.bare, np.random.default_rng([seed, 2])),
        "scan": drawing.steps[-1],
    }.items():
        write_image(image, directory / f"{name}.png")
    (directory / "classes.csv").write_text(
        format_csv(["id", "name"], CLASS_NAMES.items()), newline=""
    )
    return directory / "drawing.hdr"
