"""Write a simulated cube of any size for the speed and memory benchmarks."""

import numpy as np

from archivetool.simulation.cubes.camera import RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import simulate_drawing
from archivetool.simulation.cubes.files import AXES, format_envi_header, write_envi
from archivetool.simulation.cubes.labelling import sample_random_labels
from archivetool.storage.image_encoding import write_image

BANDS = 258


def write_large_cube(directory, column_count, row_count, interleave, cell_px=500):
    """Tile one simulated capture, with line references and 100 labels per class.

    Return the header and the ground truth.
    """
    drawing, camera = simulate_drawing(1, cell_px), make_camera(1, cell_px, BANDS)
    camera = camera._replace(
        response=camera.response[:, :1, :1].repeat(cell_px, 1).repeat(cell_px, 2)
    )
    for name, cube in (
        ("WHITEREF_", camera.capture_white(20)),
        ("DARKREF_", camera.capture_dark(20)),
    ):
        write_envi(
            directory / f"{name}cube.hdr", np.tile(cube, column_count), camera.wavelengths_nm
        )
    cell = camera.capture(drawing.reflectance, RED_FOCUS_NM).transpose(AXES[interleave])
    shape = (BANDS, row_count * cell_px, column_count * cell_px)
    (directory / "cube.hdr").write_text(
        format_envi_header(shape, "uint16", interleave, camera.wavelengths_nm)
    )
    repeats = np.array([1, row_count, column_count])[list(AXES[interleave])]
    with open(directory / "cube.raw", "wb") as file:
        for _ in range(repeats[0]):
            for slab in cell:
                np.tile(np.ascontiguousarray(slab), repeats[1:]).tofile(file)
    ground_truth = np.tile(drawing.truth, (row_count, column_count))
    write_image(
        sample_random_labels(ground_truth, np.random.default_rng(0)), directory / "labels.png"
    )
    return directory / "cube.hdr", ground_truth
