"""An image service as an `Image`. Only the requested resolutions and regions are fetched."""

import logging
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from archivetool.errors import TooLargeError, UnavailableError, UnreadableError
from archivetool.interfaces import Region
from archivetool.records.iiif import ServiceInfo
from archivetool.sources.iiif.client import MEGABYTE, Client, StatusError, get_host
from archivetool.sources.iiif.credentials import redact_secrets
from archivetool.sources.iiif.service import Service
from archivetool.sources.iiif.tile_requests import (
    FALLBACK_SIDES_PX,
    NARROW_SIDE_PX,
    Grid,
    TileRequest,
    list_fetch_strategies,
)
from archivetool.sources.iiif.urls import parse_http_url
from archivetool.sources.images.decoder import MAX_DECODED_PIXELS, Decoder, translate_decode_errors
from archivetool.sources.images.levels import (
    crop_level,
    crop_or_pad,
    halve_repeatedly,
    reduce_region,
)
from archivetool.sources.images.opened_image import OpenedImage
from archivetool.sources.images.pillow_formats import PillowDecoder
from archivetool.sources.images.pixels import convert_to_rgb

log = logging.getLogger(__name__)

RESPONSE_CACHE_SIZE = 512
"""Compressed responses: enough for two rows of overlapping windows across a very large map."""
TILE_CACHE_SIZE = 32
"""Decoded tiles, for overlapping windows: up to 100 MB."""
MAX_BYTES_PER_PIXEL = 8
MIN_OVERVIEW_SIDE_PX = 1500
"""Smaller levels are computed from the smallest one of at least this size, to save requests."""


class UnexpectedImageError(UnavailableError):
    """The server answered 200, but not with the requested image."""

    def __init__(self, message: str, downscaled_side_px: int = 0) -> None:
        super().__init__(message)
        self.downscaled_side_px = downscaled_side_px


class ServiceDecoder(Decoder):
    def __init__(self, service: Service, client: Client, *, private: bool) -> None:
        super().__init__(service.width, service.height, is_streamable=True)
        self.is_streamable = False  # `ServiceImage` fetches regions itself
        level_count = max((max(self.width, self.height) // MIN_OVERVIEW_SIDE_PX).bit_length(), 1)
        self.reductions = [2**level for level in range(level_count)]
        self._service, self._client, self._private = service, client, private
        self._host, self._name = (
            get_host(parse_http_url(service.base)),
            redact_secrets(service.base),
        )
        self._failed_strategies: set[Grid | TileRequest] = set()
        self._failed_requests: dict[TileRequest, StatusError] = {}
        self._get_response = lru_cache(RESPONSE_CACHE_SIZE)(self._download_tile)
        self._get_tile = lru_cache(TILE_CACHE_SIZE)(self._decode_tile)
        self._get_resized_image = lru_cache(1)(self._fetch_resized_image)
        self._preferred_url_index = 0

    def decode(self, reduction: int) -> np.ndarray:
        return self.fetch_window(Region(0, 0, self.width, self.height), reduction)

    def close(self) -> None:
        for cache in (self._get_response, self._get_tile, self._get_resized_image):
            cache.cache_clear()

    def fetch_window(self, window: Region, reduction: int) -> np.ndarray:
        """Return `window` at `reduction` as RGB, so that one download serves every analysis."""
        if window.width * window.height > MAX_DECODED_PIXELS * reduction**2:
            raise TooLargeError(f"{window.width} x {window.height} px does not fit in memory")
        last_error = UnavailableError(f"{self._name} offers no size or tiles that are large enough")
        while True:
            max_side_px = self._client.max_side_px_by_host.get(self._host)
            strategies = list_fetch_strategies(self._service, reduction, window, max_side_px)
            untried = (item for item in strategies if item not in self._failed_strategies)
            if not (strategy := next(untried, None)):
                raise last_error
            try:
                if isinstance(strategy, Grid):
                    return self._assemble_tiles(strategy, window, reduction)
                return crop_level(self._get_resized_image(strategy, reduction), reduction, window)
            except UnexpectedImageError as error:
                last_error = error
                if error.downscaled_side_px >= FALLBACK_SIDES_PX[1]:
                    self._client.max_side_px_by_host.setdefault(
                        self._host, error.downscaled_side_px
                    )
            except StatusError as error:
                if error.status == 401:
                    raise
                last_error = error
            self._failed_strategies.add(strategy)

    def _assemble_tiles(self, grid: Grid, window: Region, reduction: int) -> np.ndarray:
        tile_reduction = grid.tiling.reduction
        factor = reduction // tile_reduction
        left, top, width, height = (value * factor for value in reduce_region(window, reduction))
        aligned_window = Region(*(value * tile_reduction for value in (left, top, width, height)))
        is_whole = window == (0, 0, self.width, self.height)
        mosaic = np.empty((height, width, 3), np.uint8)
        right = bottom = 0
        for request in grid.iterate_requests(self._service, aligned_window):
            x = request.region.x // tile_reduction - left
            y = request.region.y // tile_reduction - top
            pixels = self._decode_tile(request) if is_whole else self._get_tile(request)
            if x + pixels.shape[1] <= 0 or y + pixels.shape[0] <= 0:  # within the trimmed edge
                x, y = max(x, 1 - pixels.shape[1]), max(y, 1 - pixels.shape[0])
            overlap = pixels[max(-y, 0) : height - y, max(-x, 0) : width - x]
            bottom, right = max(y, 0) + overlap.shape[0], max(x, 0) + overlap.shape[1]
            mosaic[max(y, 0) : bottom, max(x, 0) : right] = overlap
        return halve_repeatedly(crop_or_pad(mosaic[:bottom, :right], (width, height)), factor)

    def _fetch_resized_image(self, request: TileRequest, reduction: int) -> np.ndarray:
        """Return the whole image at `reduction`, resized from the listed size in `request`."""
        fx, fy = np.divide((self.width, self.height), request.size) / reduction
        if fx > 1.01:
            log.warning("%s offers only %d px of its %d", self._name, request.size[0], self.width)
        interpolation = cv2.INTER_AREA if fx < 0.75 else cv2.INTER_CUBIC
        pixels = self._decode_tile(request)
        pixels = cv2.resize(pixels, None, fx=fx, fy=fy, interpolation=interpolation)
        return crop_or_pad(pixels, (-(-self.width // reduction), -(-self.height // reduction)))

    def _decode_tile(self, request: TileRequest) -> np.ndarray:
        """Return the response to `request` as RGB pixels of exactly `request.size`."""
        content, (width, height) = self._get_response(request), request.size
        try:
            with translate_decode_errors():
                decoder = PillowDecoder(content)
                if not _matches_request((decoder.width, decoder.height), request):
                    is_downscaled = decoder.width < width and decoder.height < height
                    raise UnexpectedImageError(
                        f"{self._name} sends {decoder.width} x {decoder.height} px when asked for "
                        f"{width} x {height}; ask its owner for full access",
                        max(decoder.width, decoder.height) if is_downscaled else 0,
                    )
                pixels = convert_to_rgb(decoder.decode(1))
        except UnreadableError as error:
            raise UnexpectedImageError(
                f"{self._name} sends an invalid or truncated image; scan again later"
            ) from error
        if abs(pixels.shape[1] - width) > 1 or abs(pixels.shape[0] - height) > 1:
            return cv2.resize(pixels, request.size, interpolation=cv2.INTER_AREA)
        return crop_or_pad(pixels, request.size)

    def _download_tile(self, request: TileRequest) -> bytes:
        if request in self._failed_requests:  # two strategies can share a request
            raise self._failed_requests[request]
        max_bytes = request.size[0] * request.size[1] * MAX_BYTES_PER_PIXEL + 16 * MEGABYTE
        urls, errors = self._service.build_image_urls(*request), []
        for index in sorted(range(len(urls)), key=lambda i: i != self._preferred_url_index):
            try:
                content = self._client.fetch_url(
                    urls[index], max_bytes, private=self._private
                ).content
            except StatusError as error:
                errors.append(error)
                if error.status not in (403, 404):  # object stores answer 403 for a missing key
                    break
            else:
                self._preferred_url_index = index
                return content
        self._failed_requests[request] = errors[0]
        raise errors[0]


def _matches_request(size: tuple[int, int], request: TileRequest) -> bool:
    """Return whether `size` is the requested one, within rounding.

    A server that is given only the width derives the height from it.
    """
    (width, height), region = request.size, request.region
    heights = (height, region.height * width / region.width, region.height * size[0] / region.width)
    return abs(size[0] - width) <= 1 and any(abs(size[1] - value) <= 1 for value in heights)


class ServiceImage(OpenedImage):
    _decoder: ServiceDecoder

    def __init__(self, service: Service, client: Client, *, private: bool) -> None:
        super().__init__(ServiceDecoder(service, client, private=private))
        px_per_mm = 1 / service.mm_per_px if service.mm_per_px else None
        self.resolution_metadata = replace(self.resolution_metadata, iiif_px_per_mm=px_per_mm)
        self.info = ServiceInfo(
            version=service.version,
            level=service.level,
            px_per_mm=px_per_mm,
            redirected=service.is_redirected,
        )

    def get_tile_size_px(self, reduction: int) -> int | None:
        return NARROW_SIDE_PX * reduction if reduction < max(self._decoder.reductions) else None

    def _read_pixels(self, region: Region | None, reduction: int) -> np.ndarray:
        if not region or reduction in self._levels or not self.get_tile_size_px(reduction):
            return super()._read_pixels(region, reduction)
        x, y, width, height = region
        window = Region(x, y, min(width, self.width - x), min(height, self.height - y))
        return self._decoder.fetch_window(window, reduction)
