"""Assign preview colours to classes."""

from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb

from archivetool.imaging.drawing import AMBER, BLACK, BLUE, GREEN, RED, Colour

PAPER_COLOUR = (245, 242, 232)
BASE_COLOURS = (RED, AMBER, BLUE, GREEN, (204, 121, 167), BLACK, (86, 180, 233))
GOLDEN_RATIO_FRACTION = 0.618


def assign_class_colours(
    ids: Sequence[int], user_colours: Mapping[int, Colour]
) -> dict[int, Colour]:
    generated = (
        hsv_to_rgb(n * GOLDEN_RATIO_FRACTION % 1, 0.4 + 0.25 * (n % 3), 230 - 70 * (n % 2))
        for n in range(len(ids))
    )
    candidates = [*BASE_COLOURS, *((round(r), round(g), round(b)) for r, g, b in generated)]
    unused = (colour for colour in candidates if colour not in user_colours.values())
    return {class_id: user_colours.get(class_id) or next(unused) for class_id in ids}


def format_hex_colour(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
