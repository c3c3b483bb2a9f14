"""What a manifest declares about one image, and its position and scale on the canvas."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from archivetool.records.iiif import IiifOrigin
from archivetool.records.sidecar import Source
from archivetool.sources.iiif.access import Access
from archivetool.sources.iiif.credentials import redact_secrets

Size = tuple[float, float]
MAX_STRETCH = 1.02
"""An image that is stretched by more than this ratio has no single scale."""


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    is_percent: bool = False

    def convert_to_units(self, size: Size) -> "Box":
        """Return the box in the units of a parent of `size`."""
        x_scale, y_scale = (size[0] / 100, size[1] / 100) if self.is_percent else (1, 1)
        return Box(self.x * x_scale, self.y * y_scale, self.width * x_scale, self.height * y_scale)


@dataclass(frozen=True, slots=True)
class Painting:
    """An image, and how a canvas shows it."""

    url: str
    """The service's base URL or the file's. It may hold a secret, so it is never written out."""
    is_service: bool
    origin_fields: dict[str, Any] = field(default_factory=dict)
    """The fields of `IiifOrigin` that the manifest states directly."""
    size: Size | None = None
    """The declared size, which may be wrong."""
    target: Box | None = None
    """The painted part of the canvas; None for all of it."""
    crop: Box | None = None
    """The shown part of the image; None for all of it."""
    degrees: float = 0
    is_css_rotation: bool = False
    """CSS rotates `target` along with the image; a selector rotates the image within `target`."""
    mm_per_canvas_unit: float | None = None
    mm_per_px: float | None = None
    choice_labels: tuple[str, ...] | None = None
    """The label in each language, if the image is an item of a Choice."""


class RemoteReference(NamedTuple):
    """The `detail` of an entry: all that a worker needs to open it."""

    painting: Painting
    private: bool
    """Whether the URL may resolve to a private address."""
    access: Access
    prefetched: Any = None
    """Under `detect`, the `Service` or the file's bytes, so that they are fetched only once."""


def place_on_canvas(source: Source, painting: Painting, opened: Any = None) -> None:
    """Update the IIIF origin and scale of `source` from `painting`, without any request."""
    fields = painting.origin_fields | {"service": painting.url if painting.is_service else None}
    origin = IiifOrigin.model_validate(
        {key: redact_secrets(v) if isinstance(v, str) else v for key, v in fields.items()}
    )
    if opened:
        origin.service_info = opened.info if painting.is_service else None
    elif source.iiif:
        origin.service_info = source.iiif.service_info
    size, info = (source.width, source.height), origin.service_info
    # After a redirect to a lower access tier, crops and pixel sizes still refer to the full size.
    full_size = _get_full_size(painting, size) if info and info.redirected else size
    has_pixel_crop = painting.crop is not None and not painting.crop.is_percent
    if painting.degrees % 90 == 0 and (full_size or not has_pixel_crop):
        origin.quarter_turns = int(painting.degrees // 90) % 4
        _set_canvas_boxes(origin, painting, full_size or size)
    source.iiif = origin
    source.iiif_px_per_mm = _compute_canvas_px_per_mm(origin, painting.mm_per_canvas_unit, size)
    if not source.iiif_px_per_mm and full_size and painting.mm_per_px:
        source.iiif_px_per_mm = size[0] / full_size[0] / painting.mm_per_px
    # A lower tier's info.json may either repeat the full size's scale or state its own.
    if not source.iiif_px_per_mm and full_size == size and info:
        source.iiif_px_per_mm = info.px_per_mm


def _get_full_size(painting: Painting, size: Size) -> Size | None:
    """Return the declared size if `size` is a uniform reduction of it, else None."""
    if not painting.size:
        return None
    low, high = sorted(full / side for full, side in zip(painting.size, size, strict=True))
    return painting.size if low >= 1 and high <= low * MAX_STRETCH else None


def _set_canvas_boxes(origin: IiifOrigin, painting: Painting, size: Size) -> None:
    """Set `origin.target` to where the whole image would lie, given where its crop does."""
    if not origin.canvas_size:
        return
    target = (painting.target or Box(0, 0, *origin.canvas_size)).convert_to_units(
        origin.canvas_size
    )
    crop = (painting.crop or Box(0, 0, *size)).convert_to_units(size)
    # Media fragments and Image API regions are clipped to the image.
    x0, y0 = max(crop.x / size[0], 0), max(crop.y / size[1], 0)
    x1, y1 = min((crop.x + crop.width) / size[0], 1), min((crop.y + crop.height) / size[1], 1)
    if min(x1 - x0, y1 - y0) < 1e-9:
        return
    has_crop_shape = (target.width > target.height) == (crop.width > crop.height)
    if painting.is_css_rotation and origin.quarter_turns % 2 and has_crop_shape:
        offset = (target.width - target.height) / 2  # CSS rotates about the centre by default
        target = Box(target.x + offset, target.y - offset, target.height, target.width)
    corners = map(origin.rotate_unit_point, ((x0, y0), (x1, y1)))
    (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
    width, height = target.width / (right - left), target.height / (bottom - top)
    origin.target = (target.x - left * width, target.y - top * height, width, height)
    origin.visible_box = target[:4] if painting.crop else None


def _compute_canvas_px_per_mm(
    origin: IiifOrigin, mm_per_unit: float | None, size: Size
) -> float | None:
    if not origin.target or not mm_per_unit:
        return None
    rotated_size = size[::-1] if origin.quarter_turns % 2 else size
    low, high = sorted(
        px / units for px, units in zip(rotated_size, origin.target[2:], strict=True)
    )
    return math.sqrt(low * high) / mm_per_unit if high <= low * MAX_STRETCH else None
