"""Decodes one page of a TIFF, whole or in blocks."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from archivetool.errors import UnreadableError
from archivetool.sources.images.decoder import Decoder
from archivetool.sources.images.pixels import (
    COLOUR_SAMPLE_COUNTS,
    ColourModel,
    Encoding,
    normalise_samples,
)
from archivetool.sources.images.resolution import parse_camera_data, parse_resolution_tags
from archivetool.sources.images.tiff_integrity import (
    JPEG_COMPRESSIONS,
    check_subsampled_segments,
    enable_strict_decoding,
)
from archivetool.sources.images.tiff_layout import PageLayout, get_page

if TYPE_CHECKING:
    from archivetool.sources.images.streaming import BlockReader

COLOUR_MODELS: dict[int, ColourModel] = {
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "ycbcr",
    PHOTOMETRIC.CIELAB: "lab",
}
ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
RESOLUTION_TAGS = ("XResolution", "YResolution", "ResolutionUnit")
MAX_CHUNK_PIXELS = 64_000_000
ORIENTATION_TAG = 274


class TiffDecoder(Decoder):
    def __init__(self, path: Path, layout: PageLayout) -> None:
        self._file = TiffFile(path)
        try:
            levels = {reduction: get_page(self._file, i) for reduction, i in layout.items()}
            page = levels[1]
            if page.photometric not in COLOUR_MODELS:
                name = getattr(page.photometric, "name", page.photometric)
                raise UnreadableError(f"photometric type {name} is not supported; export it as RGB")
            self._levels = {
                reduction: level
                for reduction, level in levels.items()
                if level.photometric in COLOUR_MODELS
            }
            super().__init__(
                page.imagewidth,
                page.imagelength,
                parse_resolution_tags(*map(page.tags.valueof, RESOLUTION_TAGS)),
                parse_camera_data(page.tags.valueof("ExifTag") or {}),
                orientation=int(page.tags.valueof("Orientation", 1)),
                icc_profile=page.iccprofile if page.bitspersample != 1 else None,
                reductions=tuple(self._levels),
                is_streamable=_is_streamable(page),
            )
            for level in self._levels.values():
                enable_strict_decoding(level)
        except BaseException:
            self._file.close()
            raise

    def decode(self, reduction: int) -> np.ndarray:
        page = self._levels[reduction]
        if _needs_libtiff(page):
            return self._decode_with_libtiff(page)
        samples = page.asarray()
        samples = np.moveaxis(samples, 0, -1) if page.axes[0] == "S" else samples
        return normalise_samples(samples, _get_encoding(page, self.icc_profile))

    def open_block_reader(self, reduction: int) -> BlockReader:
        import zarr

        from archivetool.sources.images.streaming import BlockReader, MappedArray

        page = self._levels[reduction]
        encoding = _get_encoding(page, self.icc_profile)
        if not page.is_memmappable:
            return BlockReader(zarr.open_array(page.aszarr(), mode="r"), page.axes, encoding)
        dtype = np.dtype(page.dtype).newbyteorder(self._file.byteorder)
        array = MappedArray(self._file.filehandle.path, page.dataoffsets[0], page.shape, dtype)
        return BlockReader(array, page.axes, encoding)

    def close(self) -> None:
        self._file.close()

    def _decode_with_libtiff(self, page: TiffPage) -> np.ndarray:
        from archivetool.sources.images.pillow_formats import Image, convert_pillow_image

        if page.compression != COMPRESSION.OJPEG:
            check_subsampled_segments(page)
        with Image.open(self._file.filehandle.path) as image:
            image.seek(page.treeindex[0])
            image.getexif().pop(ORIENTATION_TAG, None)  # or Pillow would apply it too
            return convert_pillow_image(image, self.icc_profile)


def _needs_libtiff(page: TiffPage) -> bool:
    is_subsampled = page.photometric == PHOTOMETRIC.YCBCR and page.subsampling != (1, 1)
    return page.compression == COMPRESSION.OJPEG or (
        is_subsampled and page.compression not in JPEG_COMPRESSIONS
    )


def _is_streamable(page: TiffPage) -> bool:
    chunk_pixels = (page.tilelength or page.rowsperstrip) * (page.tilewidth or page.imagewidth)
    return not _needs_libtiff(page) and (page.is_memmappable or chunk_pixels <= MAX_CHUNK_PIXELS)


def _get_encoding(page: TiffPage, icc_profile: bytes | None) -> Encoding:
    model = COLOUR_MODELS[page.photometric]
    if model == "ycbcr" and page.compression in JPEG_COMPRESSIONS:
        model = "rgb"  # the codec converts it
    if model == "grey" and page.samplesperpixel - len(page.extrasamples) >= 3:
        model = "rgb"  # three colour samples under the wrong photometric type
    palette = None
    if model == "palette":
        colours = np.asarray(page.colormap).T
        palette = np.ascontiguousarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)
    bit_depth = int(np.max(page.bitspersample))
    is_unsigned = page.sampleformat == SAMPLEFORMAT.UINT
    first_extra = max(page.samplesperpixel - len(page.extrasamples), COLOUR_SAMPLE_COUNTS[model])
    extra_samples = enumerate(page.extrasamples, first_extra)
    alpha_index, alpha_type = next(
        ((index, kind) for index, kind in extra_samples if kind in ALPHA_SAMPLES), (None, None)
    )
    return Encoding(
        model,
        white=2**bit_depth - 1 if is_unsigned and bit_depth <= 16 else None,
        alpha_index=alpha_index,
        is_premultiplied=alpha_type == EXTRASAMPLE.ASSOCALPHA,
        palette=palette,
        icc_profile=icc_profile,
    )
