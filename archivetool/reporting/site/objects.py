"""An object's page: its images, their overlays, and its measurements."""

from archivetool.analyses.chain_lines.geometry import MIN_COSINE, MIN_SEPARATION_PX
from archivetool.analyses.presenter import MASK_VALUE, MaskOverlay
from archivetool.analyses.registry import iter_presenters
from archivetool.records.chain_lines import Leaf
from archivetool.records.ruler import MM_PER_INCH
from archivetool.records.sidecar import Sidecar
from archivetool.reporting.site.matches import MatchSummary
from archivetool.reporting.site.pages import Site, get_page_key, get_page_path
from archivetool.reporting.summary_fields import (
    get_title,
    list_review_notes,
)
from archivetool.storage.image_references import list_image_names

SCALE_ORIGINS = {
    "metadata": "the metadata table",
    "option": "the options",
    "ruler": "a ruler in the frame",
    "iiif": "IIIF physical dimensions",
    "file": "the file's tag",
}


def _compute_transfer_tables(mask: MaskOverlay) -> list[str]:
    """Return the red, green, blue and alpha tables of an SVG feComponentTransfer for `mask`."""
    transparent = bytes(4)
    rgba = {value: bytes.fromhex(f"{colour[1:]}d9") for value, colour in mask.colours.items()}
    # A table is spread evenly over all 256 values, so three rows suffice for a binary mask.
    rows = (
        [transparent, transparent, rgba[MASK_VALUE]]
        if list(rgba) == [MASK_VALUE]
        else [rgba.get(value, transparent) for value in range(256)]
    )
    return [" ".join(f"{row[channel] / 255:.2g}" for row in rows) for channel in range(4)]


def write_object_page(
    site: Site, sidecar: Sidecar, group: int | None, matches: MatchSummary | None
) -> None:
    path = get_page_path(sidecar.id)
    stamp = site.compute_stamp(sidecar.model_dump_json(), group, matches)
    if site.is_current(path, stamp):
        return
    source = sidecar.source
    presenters = list(iter_presenters(sidecar))
    views = [view for presenter in presenters for view in presenter.list_views()]
    masks = [mask for presenter in presenters for mask in presenter.list_masks()]
    site.write_page(
        path,
        "object.html",
        stamp,
        sidecar=sidecar,
        title=get_title(sidecar),
        group=group,
        matches=matches,
        review_notes=list_review_notes(sidecar),
        dpi=source.px_per_mm and source.px_per_mm * MM_PER_INCH,
        scale_origin=SCALE_ORIGINS.get(source.scale_from or ""),
        presenters=presenters,
        # Browsers cannot display TIFF.
        views=[view for view in views if view.image_name and not view.image_name.endswith(".tif")],
        masks=[mask for mask in masks if mask.image_name.endswith(".png")],
        compute_transfer_tables=_compute_transfer_tables,
        image_names=sorted(list_image_names(sidecar)),
        file=lambda name=None: "../../" + site.get_sidecar_url(sidecar.id, name),
        data=_build_page_data(sidecar),
    )


def _build_page_data(sidecar: Sidecar) -> dict[str, object]:
    """Return what the page's scripts know as `sheet`."""
    source, record = sidecar.source, sidecar.chain_lines
    leaves = list(map(_describe_leaf, record.leaves)) if record else []
    return {
        "id": sidecar.id,
        "key": get_page_key(sidecar.id),
        "page": get_page_path(sidecar.id),
        "content": source.content,
        "width": source.width,
        "height": source.height,
        "pxPerMm": source.px_per_mm,
        "isCorrected": bool(record and record.corrected),
        "endpoints": leaves[0]["endpoints"] if leaves else [],
        "leaves": leaves,
        "limits": {"minCosine": MIN_COSINE, "minSeparationPx": MIN_SEPARATION_PX},
    }


def _describe_leaf(leaf: Leaf) -> dict[str, object]:
    unit = "mm" if leaf.intervals_mm else "px"
    intervals = leaf.intervals_mm or leaf.intervals_px
    return {
        "polylines": [line.points for line in leaf.lines],
        "endpoints": [[*line.start, *line.end] for line in leaf.lines],
        "intervals": leaf.intervals_px,
        "labels": ["?" if value is None else f"{value:.1f} {unit}" for value in intervals],
    }
