"""Splits a window into requests that a service will answer, cheapest strategy first."""

from collections.abc import Iterator
from typing import NamedTuple

from archivetool.interfaces import Region
from archivetool.sources.iiif.service import Service, Tiling

MAX_SIDE_PX = 4096
"""Larger requests keep a server busy for so long that gateways time out."""
WINDOW_SIDE_PX = 1024
NARROW_SIDE_PX = 512
"""The request width for a long strip that is no wider. Static tile sizes divide it."""
FALLBACK_SIDES_PX = (1024, 512, 256)
"""Tried in order on a server that refuses large requests and declares no tiles."""
MIN_SIDE_PX = 32
MIN_ENLARGED_SIDE_PX, MAX_ENLARGEMENT = 1000, 2
"""An image that fails both limits is a thumbnail, which gives a wrong result, not a coarse one."""


class TileRequest(NamedTuple):
    region: Region
    size: tuple[int, int]


class Grid(NamedTuple):
    """Equal tiles at one reduction."""

    tiling: Tiling
    is_trimmed: bool = False
    """Whether the last rows and columns are omitted, so that each tile is reduced by exactly the
    factor. Servers differ in how they treat a remainder, which would shift coordinates."""

    def iterate_requests(self, service: Service, window: Region) -> Iterator[TileRequest]:
        *tile_sides, reduction = self.tiling
        spans = []
        for axis, side in enumerate((service.width, service.height)):
            end = side - side % reduction if self.is_trimmed and side >= reduction else side
            step = tile_sides[axis] * reduction
            first_start = min(window[axis], end - 1) // step * step
            starts = range(first_start, min(window[axis] + window[axis + 2], end), step)
            spans.append([(start, min(step, end - start)) for start in starts])
        for y, height in spans[1]:
            for x, width in spans[0]:
                size = (-(-width // reduction), -(-height // reduction))
                yield TileRequest(Region(x, y, width, height), size)


def list_fetch_strategies(
    service: Service, reduction: int, window: Region, max_side_px: int | None = None
) -> list[Grid | TileRequest]:
    """Return the strategies in the order to try them. A `TileRequest` is for the whole image.

    `max_side_px` is the size above which the host is known to downscale its responses.
    """
    native_grids = _select_tile_grids(service, reduction)
    is_whole = window == (0, 0, service.width, service.height)
    if not service.level:
        return _list_static_strategies(service, reduction, native_grids, is_whole)
    side = min(MAX_SIDE_PX if is_whole else WINDOW_SIDE_PX, max_side_px or MAX_SIDE_PX)
    width, height = (max(value // reduction, 1) for value in (service.width, service.height))
    while side > MIN_SIDE_PX and not service.allows_size(min(side, width), min(side, height)):
        side -= 1
    sides = [side, *(value for value in FALLBACK_SIDES_PX if value < min(side, max(width, height)))]
    preferred, *fallbacks = (Grid(Tiling(value, value, reduction), True) for value in sides)
    short_side, long_side = sorted(value / reduction for value in window[2:])
    if not is_whole and short_side <= NARROW_SIDE_PX < side < long_side:
        strip = (NARROW_SIDE_PX, side) if window.width < window.height else (side, NARROW_SIDE_PX)
        preferred = Grid(Tiling(*strip, reduction), is_trimmed=True)
    if native_grids and native_grids[0].tiling.reduction == reduction:
        return [preferred, *native_grids, *fallbacks[-1:]]
    return [preferred, *fallbacks, *native_grids]


def _list_static_strategies(
    service: Service, reduction: int, grids: list[Grid], is_whole: bool
) -> list[Grid | TileRequest]:
    """Return the strategies for level 0, which serves its tiles, its listed sizes and `max`."""
    full_region, required_width = (
        Region(0, 0, service.width, service.height),
        service.width // reduction,
    )
    listed = [TileRequest(full_region, s) for s in sorted(service.sizes) if s[0] <= service.width]
    largest = TileRequest(full_region, service.compute_max_size())
    sufficient = [request for request in listed if request.size[0] >= required_width][:1]
    tiled_width = service.width / grids[0].tiling.reduction if grids else 2 * service.width
    is_cheaper = is_whole and sufficient and sufficient[0].size[0] <= tiled_width + 1
    last_resorts = [
        request
        for request in (largest, *listed[-1:])
        if max(request.size) >= MIN_ENLARGED_SIDE_PX
        or request.size[0] * MAX_ENLARGEMENT >= required_width
    ]
    strategies: list[Grid | TileRequest] = (
        [*sufficient, *grids] if is_cheaper else [*grids, *sufficient]
    )
    return list(dict.fromkeys([*strategies, *last_resorts]))


def _select_tile_grids(service: Service, reduction: int) -> list[Grid]:
    """Return the service's declared tiling at the coarsest scale that suffices, if there is one."""
    tilings = [
        tiling
        for tiling in service.tilings
        if min(tiling[:2]) >= MIN_SIDE_PX and reduction % tiling.reduction == 0
    ]
    return [Grid(max(tilings, key=lambda item: (item.reduction, item.width)))] if tilings else []
