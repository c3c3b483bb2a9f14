"""Where a IIIF image came from, and where it lies on its canvas."""

from archivetool.records.base import Point, Record

CanvasBox = tuple[float, float, float, float]
"""x, y, width and height in canvas units."""


class ServiceInfo(Record):
    """What an image service declared when the image was fetched."""

    version: int
    level: int
    px_per_mm: float | None = None
    """From the service's physical dimensions. Those of the canvas take precedence."""
    redirected: bool = False
    """Whether info.json redirected to another path, as it does to a lower access tier."""


class IiifOrigin(Record):
    manifest: str | None = None
    canvas: str | None = None
    canvas_number: int | None = None
    """The canvas's position in the manifest, from 1."""
    canvas_size: tuple[float, float] | None = None
    """Width and height in canvas units."""
    target: CanvasBox | None = None
    """The box that the whole image would cover. If it is cropped, x and y can be negative."""
    visible_box: CanvasBox | None = None
    """The part of `target` that the canvas shows; null if the image is not cropped."""
    mirrored: bool = False
    """Whether the canvas flips the image horizontally, before it rotates it."""
    quarter_turns: int = 0
    """The clockwise rotation of the image on the canvas."""
    service: str | None = None
    service_info: ServiceInfo | None = None
    label: str | None = None
    """The canvas's label."""
    image_label: str | None = None
    """Distinguishes the alternatives of one view, such as visible and transmitted light."""
    manifest_label: str | None = None
    rights: str | None = None
    attribution: str | None = None

    @property
    def title(self) -> str:
        labels = dict.fromkeys((self.manifest_label, self.label, self.image_label))
        return ", ".join(filter(None, labels))

    def rotate_unit_point(self, point: Point) -> Point:
        """Return `point` of the image's unit square, mirrored and rotated as on the canvas."""
        x, y = 1 - point[0] if self.mirrored else point[0], point[1]
        for _ in range(self.quarter_turns):
            x, y = 1 - y, x
        return x, y

    def map_to_canvas(self, point: Point, width: int, height: int) -> Point:
        """Return a pixel of a `width` by `height` image in canvas units, counted from a corner."""
        left, top, target_width, target_height = self.target or (0, 0, width, height)
        x, y = self.rotate_unit_point(((point[0] + 0.5) / width, (point[1] + 0.5) / height))
        return left + x * target_width, top + y * target_height
