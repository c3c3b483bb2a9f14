"""Read the captures, labels and scans that `CubeInputs` names."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from archivetool.analyses.layers.cube import LayerInputs, Spectra
from archivetool.errors import ArchiveToolError, TooLargeError
from archivetool.interfaces import MAX_IN_MEMORY_PIXELS, Region
from archivetool.pipeline.cube_inputs import CubeInputs
from archivetool.sources.cubes import check_is_capture, open_cube
from archivetool.sources.cubes.class_names import read_classes
from archivetool.sources.cubes.labels import read_labels, resolve_class_definitions
from archivetool.sources.cubes.reader import CubeReader
from archivetool.sources.cubes.spectra import read_spectra, read_wavelengths, read_white_reflectance
from archivetool.sources.files import convert_os_errors
from archivetool.sources.images import open_image


def open_captures(
    first: Path, inputs: CubeInputs, scratch: Path | None, stack: ExitStack
) -> list[CubeReader]:
    captures = []
    for index, path in enumerate((first, *inputs.focus_stack)):
        white, dark = (paths[index] if paths else None for paths in (inputs.white, inputs.dark))
        with _prefix_errors(path if index else None), convert_os_errors():
            cube = stack.enter_context(closing(open_cube(path, scratch, white=white, dark=dark)))
            check_is_capture(path, cube)
            captures.append(cube)
        if inputs.wavelengths is not None:
            cube.wavelengths_nm = read_wavelengths(inputs.wavelengths, cube.bands)
    return captures


def read_layer_inputs(inputs: CubeInputs, others: list[CubeReader]) -> LayerInputs:
    classes = read_classes(inputs.classes) if inputs.classes else []
    if inputs.labels:
        ids, names, colours = read_labels(inputs.labels, classes)
    else:
        ids, (names, colours) = None, resolve_class_definitions(classes, range(1, len(classes) + 1))
    white_region = None
    if inputs.white_region:
        x0, y0, x1, y1 = inputs.white_region
        white_region = Region(x0, y0, x1 - x0, y1 - y0)
    standard = (
        None
        if inputs.white_reflectance is None
        else read_white_reflectance(inputs.white_reflectance)
    )
    references = inputs.reference_spectra
    return LayerInputs(
        labels=ids,
        names=names,
        colours=colours,
        scan=_read_scan(inputs.rgb) if inputs.rgb else None,
        steps=[_read_scan(path) for path in inputs.steps],
        refinement=inputs.registration,
        other_captures=others,
        split_band=inputs.split_band,
        white_region=white_region,
        white_reflectance=Spectra(*standard) if isinstance(standard, tuple) else standard,
        reference_spectra=Spectra(*read_spectra(references)) if references else None,
        features=inputs.features,
        attributes=(inputs.attributes or "area").lower().replace(",", " ").split(),
    )


def _read_scan(path: Path) -> np.ndarray:
    with _prefix_errors(path), closing(open_image(path)) as image:
        if image.width * image.height > MAX_IN_MEMORY_PIXELS:
            raise TooLargeError(
                f"exceeds the limit of {MAX_IN_MEMORY_PIXELS // 10**6} megapixels; reduce it"
            )
        return image.read()


@contextmanager
def _prefix_errors(path: Path | None) -> Iterator[None]:
    """Put `path` in front of the message of any error."""
    try:
        yield
    except ArchiveToolError as error:
        raise (type(error)(f"{path}: {error}") if path else error) from None
