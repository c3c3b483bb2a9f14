"""Render the wire mask, and each mark's enhanced crop and SVG tracing."""

import io
import math
from itertools import compress

import numpy as np
from PIL import Image as PillowImage

from archivetool.analyses.chain_lines.paper_image import enhance_paper
from archivetool.analyses.chain_lines.views import read_view_at_step
from archivetool.analyses.watermarks.grouping import select_confident
from archivetool.analyses.watermarks.views import WireView, crop_view
from archivetool.imaging.polylines import decode_path, draw_polylines, encode_path
from archivetool.imaging.resample import rescale_points
from archivetool.interfaces import MAX_IN_MEMORY_PIXELS, Image
from archivetool.records.ruler import MM_PER_INCH
from archivetool.records.watermarks import Watermark

WIRE_WIDTH_PX = 2
"""In pixels of the working view: about half a millimetre."""
CROP_MARGIN_PX = 24
CROP_OVERSAMPLING = 2
"""The crop has up to this many times the working resolution, where the image allows."""
ILLUMINATION_WINDOW_PX = 20


def list_confident_wires(mark: Watermark) -> list[np.ndarray]:
    return list(
        compress(decode_path(mark.wires), select_confident(np.array(mark.wire_confidences)))
    )


def render_wire_mask(marks: list[Watermark], image: Image, step_px: float) -> np.ndarray:
    """Return the mask at the size of `image`, reduced by an integer factor if that is too large."""
    factor = math.ceil(math.sqrt(image.width * image.height / MAX_IN_MEMORY_PIXELS))
    wires = [
        rescale_points(wire, 1 / factor) for mark in marks for wire in list_confident_wires(mark)
    ]
    shape = (-(-image.height // factor), -(-image.width // factor))
    return draw_polylines(wires, shape, max(round(WIRE_WIDTH_PX * step_px / factor), 1)) > 0


def render_crop(
    mark: Watermark, image: Image, wire_view: WireView
) -> tuple[np.ndarray, tuple[int, int, int, int]]:
    """Return the paper around `mark` with bright wires and no ink, and its box in `image`."""
    step_px = wire_view.view.step_px
    source = read_view_at_step(image, step_px / CROP_OVERSAMPLING)
    corners = np.reshape(mark.box, (2, 2)) + CROP_MARGIN_PX * step_px * np.array([[-1], [1]])
    crop = crop_view(source, source.map_from_image(corners))
    edges = crop.map_to_image(np.array([(0, 0), crop.pixels.shape[::-1]]) - 0.5) + 0.5
    if (factor := crop.step_px * CROP_OVERSAMPLING / step_px) < 1:
        crop = crop.resize(factor)
    pixels = crop.pixels if wire_view.polarity == "bright" else 255 - crop.pixels
    x0, y0, x1, y1 = np.rint(edges).astype(int).ravel().tolist()
    return enhance_paper(pixels, ILLUMINATION_WINDOW_PX * step_px / crop.step_px), (x0, y0, x1, y1)


def encode_crop(crop: np.ndarray | bytes, mark: Watermark, px_per_mm: float | None) -> bytes:
    """Return `crop` as a PNG file, whose resolution tag is true if `px_per_mm` is known."""
    assert mark.image_box
    image = (
        PillowImage.open(io.BytesIO(crop))
        if isinstance(crop, bytes)
        else PillowImage.fromarray(crop)
    )
    reduction = (mark.image_box[2] - mark.image_box[0]) / image.width
    dpi = (px_per_mm * MM_PER_INCH / reduction,) * 2 if px_per_mm else None
    encoded = io.BytesIO()
    image.save(encoded, "PNG", dpi=dpi, compress_level=1)
    return encoded.getvalue()


def render_tracing(mark: Watermark, px_per_mm: float | None) -> bytes:
    """Return an SVG file of the confident wires, which prints at true size with `px_per_mm`."""
    assert mark.image_box
    x0, y0, x1, y1 = mark.image_box
    width, height = (
        f"{side_px / px_per_mm:.2f}mm" if px_per_mm else side_px for side_px in (x1 - x0, y1 - y0)
    )
    stroke_px = 0.4 * px_per_mm if px_per_mm else max(x1 - x0, y1 - y0) / 200
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="{x0 - 0.5} {y0 - 0.5} {x1 - x0} {y1 - y0}" style="background:white">\n'
        f'<path fill="none" stroke="black" stroke-width="{stroke_px:.2f}" stroke-linecap="round" '
        f'stroke-linejoin="round" d="{encode_path(list_confident_wires(mark))}"/>\n</svg>\n'
    ).encode()
