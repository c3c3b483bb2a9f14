"""Read a label image that contains class ids or flat painted colours."""

from collections.abc import Sequence
from colorsys import rgb_to_hsv
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from archivetool.errors import UsageError
from archivetool.interfaces import MAX_IN_MEMORY_PIXELS
from archivetool.sources.cubes.class_names import ClassDefinition, Colour
from archivetool.sources.images.pillow_formats import Image

BLACK, WHITE, TRANSPARENT = 0, 0xFFFFFF, -1
MAX_PAINT_COLOURS = 24
"""More colours than this imply antialiased edges, or a photograph under the paint."""
MIN_FLAT_FRACTION, MIN_FLAT_PIXELS = 0.2, 8
"""A paint colour needs this fraction and count of pixels that equal their four neighbours."""
COLOUR_TOLERANCE = 12
"""The per-channel tolerance for a colour in `--classes`, for colour management errors."""
MAX_PAINT_DISTANCE = 130
"""The maximum per-channel distance from a named colour to the paint that it denotes."""


class Labels(NamedTuple):
    ids: np.ndarray
    names: dict[int, str]
    colours: dict[int, Colour]


def read_labels(path: Path, classes: Sequence[ClassDefinition] = ()) -> Labels:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_IN_MEMORY_PIXELS:
                raise UsageError(
                    f"{path}: exceeds the limit of {MAX_IN_MEMORY_PIXELS // 10**6} megapixels; "
                    "label a part of the cube, and apply its classifier with --weights"
                )
            if image.format == "JPEG":
                raise UsageError(
                    f"{path}: JPEG compression corrupts labels; save them as PNG from the original"
                )
            ids = _read_class_ids(
                image, path, any(definition.colour and not definition.id for definition in classes)
            )
            rgba = np.asarray(image.convert("RGBA")) if ids is None else None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "not a readable image"
        raise UsageError(f"{path}: {cause}; labels must be a PNG") from error
    if ids is None:
        assert rgba is not None
        return _decode_painted_labels(rgba, classes, path)
    present = np.flatnonzero(Image.fromarray(ids).histogram()[1:]) + 1
    return Labels(ids, *resolve_class_definitions(classes, present.tolist()))


def resolve_class_definitions(
    classes: Sequence[ClassDefinition], present: Sequence[int]
) -> tuple[dict[int, str], dict[int, Colour]]:
    """Return names and colours by id. `classes` without ids take the `present` ids in order."""
    if (without_id := [definition for definition in classes if definition.id is None]) and len(
        classes
    ) != len(present):
        raise UsageError(
            f"--classes names {len(classes)} classes, but the labels contain {len(present)}; "
            "specify the ids, as in 2=chalk,3=ink"
        )
    unused_ids = (
        class_id for class_id in present if all(class_id != other.id for other in classes)
    )
    definitions = {definition.id: definition for definition in classes if definition.id} | dict(
        zip(unused_ids, without_id, strict=False)
    )
    return {key: definition.name for key, definition in definitions.items()}, {
        key: definition.colour for key, definition in definitions.items() if definition.colour
    }


def _read_class_ids(image: Image.Image, path: Path, by_colour: bool) -> np.ndarray | None:
    """Return the class ids stored in `image`, or None if its colours encode the classes."""
    if by_colour:
        return None
    if image.mode == "P":
        starts_black = not any((image.getpalette() or [])[:3]) and "transparency" not in image.info
        return np.asarray(image) if starts_black or np.argmax(image.histogram()) == 0 else None
    if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 255:
            raise UsageError(
                f"{path}: contains values up to {values.max()}; class ids range from 1 to 255"
            )
    else:
        rgba = np.asarray(image.convert("RGBA"))
        values = rgba[..., 0] * (rgba[..., 3] > 127)
        is_grey = (rgba[..., 0] == rgba[..., 1]).all() and (rgba[..., 0] == rgba[..., 2]).all()
        if not is_grey or (
            rgba[..., 3].min() < 255 and ((rgba[..., 3] > 127) & (values == 0)).any()
        ):
            return None
    on_white = np.count_nonzero(values == 255) > values.size / 2
    return None if on_white else values.astype(np.uint8, copy=False)


def _decode_painted_labels(
    rgba: np.ndarray, classes: Sequence[ClassDefinition], path: Path
) -> Labels:
    paints = _find_paint_colours(rgba)
    if named := [definition for definition in classes if definition.colour]:
        used_ids = {definition.id for definition in classes}
        unused_ids = (number for number in range(1, 256) if number not in used_ids)
        classes = [
            definition._replace(id=definition.id or next(unused_ids)) for definition in classes
        ]
        requested = {
            definition.id: definition.colour
            for definition in classes
            if definition.id and definition.colour
        }
        colours = {
            key: _find_nearest_paint(colour, paints, list(requested.values()))
            for key, colour in requested.items()
        }
    elif len(paints) > MAX_PAINT_COLOURS:
        raise UsageError(
            f"{path}: contains {len(paints)} colours; specify the label colours, "
            "as in --classes red=chalk"
        )
    else:
        colours = dict(enumerate(sorted(paints, key=_get_hue_sort_key), 1))
    ids, tolerance = np.zeros(rgba.shape[:2], np.uint8), COLOUR_TOLERANCE if named else 0
    for class_id, colour in colours.items():
        low, high = ([level + offset for level in colour] for offset in (-tolerance, tolerance))
        ids[cv2.inRange(rgba, (*low, 128), (*high, 255)) > 0] = class_id
    names = resolve_class_definitions(classes, list(colours))[0]
    unnamed = [paint for paint in paints if paint not in colours.values()]
    if unnamed and (absent := [key for key in colours if key not in ids]):
        raise UsageError(
            f"{path}: nothing is painted in the colour that --classes gives {names[absent[0]]}, "
            f"and #{bytes(unnamed[0]).hex()} has no name; correct --classes"
        )
    return Labels(ids, names, colours)


def _find_paint_colours(rgba: np.ndarray) -> list[Colour]:
    """Return the painted colours in `rgba`, excluding the background."""
    codes = (rgba.view(">u4")[..., 0] >> 8).view(np.int32)
    codes[rgba[..., 3] < 128] = TRANSPARENT
    values, counts = np.unique(codes, return_counts=True)
    plain = [code for code in (TRANSPARENT, BLACK, WHITE) if code in values]
    background = (
        TRANSPARENT
        if TRANSPARENT in plain
        else max(plain, key=lambda code: counts[values == code][0], default=None)
    )
    if len(values) > MAX_PAINT_COLOURS:
        inner = codes[1:-1, 1:-1]
        sides = (codes[:-2, 1:-1], codes[2:, 1:-1], codes[1:-1, :-2], codes[1:-1, 2:])
        flat, flat_counts = np.unique(
            inner[np.all([inner == side for side in sides], axis=0)], return_counts=True
        )
        min_counts = np.maximum(
            MIN_FLAT_FRACTION * counts[np.searchsorted(values, flat)], MIN_FLAT_PIXELS
        )
        values = flat[flat_counts >= min_counts]
    return [
        (code >> 16, code >> 8 & 255, code & 255) for code in values.tolist() if code != background
    ]


def _find_nearest_paint(
    colour: Colour, paints: Sequence[Colour], named: Sequence[Colour]
) -> Colour:
    """Return the member of `paints` nearest to `colour`, unless it is nearer another name."""

    def measure_distance(paint: Colour, other: Colour) -> int:
        return int(np.abs(np.subtract(paint, other)).max())

    candidates = [
        paint
        for paint in paints
        if measure_distance(paint, colour)
        <= min(MAX_PAINT_DISTANCE, *(measure_distance(paint, other) for other in named))
    ]
    return min(candidates, key=lambda paint: measure_distance(paint, colour), default=colour)


def _get_hue_sort_key(colour: Colour) -> tuple[bool, float, float]:
    """Return a key that sorts red, yellow, green, blue and purple, and then greys."""
    hue, saturation, value = rgb_to_hsv(*colour)
    return saturation < 0.2, (hue + 0.05) % 1, value
