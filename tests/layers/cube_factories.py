"""Create small cubes for tests."""

from functools import cache

import numpy as np
from PIL import Image

from archivetool.api.layers import separate_layers
from archivetool.interfaces import Region
from archivetool.simulation.cubes.camera import RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import simulate_drawing
from archivetool.simulation.cubes.files import write_envi

SIZE_PX, BANDS = 160, 24
get_drawing = cache(lambda seed=4: simulate_drawing(seed, SIZE_PX))


def read_cube(cube):
    return cube.read(Region(0, 0, cube.width, cube.height))


def write_envi_cube(header, cube, extra="", nm=None, interleave="bil"):
    write_envi(header, cube, nm, interleave)
    header.write_text(header.read_text() + extra + "\n")
    return header


def write_capture(
    directory, name="sheet", seed=4, focus_nm=RED_FOCUS_NM, shift_px=(0, 0), bands=BANDS
):
    """Write a simulated capture with line-scanner references, and return its header."""
    directory.mkdir(exist_ok=True, parents=True)
    camera = make_camera(seed, SIZE_PX, bands)
    write_envi_cube(directory / f"WHITEREF_{name}.hdr", camera.capture_white(8))
    write_envi_cube(directory / f"DARKREF_{name}.hdr", camera.capture_dark(8))
    capture = camera.capture(get_drawing(seed).reflectance, focus_nm, shift_px)
    return write_envi_cube(directory / f"{name}.hdr", capture, nm=camera.wavelengths_nm)


def save_image(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


def read_image(path):
    return np.asarray(Image.open(path))


def run_layers(cube, output_directory, labels=None, **options):
    """Run the analysis on `cube`, and return the class map and the record."""
    if labels is not None:
        options["labels"] = save_image(output_directory.with_suffix(".png"), labels)
    record = separate_layers(cube, output_directory, **{"previews": False} | options).layers
    return read_image(output_directory / record.map), record


def compute_f1(predicted, expected):
    return 200 * (predicted & expected).sum() / (predicted.sum() + expected.sum())
