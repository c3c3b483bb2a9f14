"""Encode and check result images, in the format that their suffix names."""

from collections import deque
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from archivetool.interfaces import TILE_PX, TiledRaster

JPEG_QUALITY = 88


def write_image(image: np.ndarray | TiledRaster | bytes, path: Path) -> None:
    if isinstance(image, TiledRaster):
        import tifffile

        shape, tile = (image.height, image.width), (TILE_PX, TILE_PX)
        tifffile.imwrite(
            path,
            image.tiles(),
            shape=shape,
            dtype=np.uint8,
            tile=tile,
            bigtiff=image.height * image.width > 2**31,
            compression="zlib",
            compressionargs={"level": 1},
            maxworkers=1,
        )
    else:
        path.write_bytes(image if isinstance(image, bytes) else encode_image(image, path.suffix))


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    parameters = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix == ".jpg" else []
    if pixels.dtype == bool:
        pixels, parameters = pixels.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1]
    elif pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, pixels, parameters)[1].tobytes()


def is_decodable(path: Path) -> bool:
    """Return whether the result file `path` is whole, as far as its format can show."""
    try:
        if path.suffix in (".png", ".jpg"):
            with PIL.Image.open(path) as image:
                image.draft("L", (1, 1))  # a JPEG is still decoded to its end
                image.verify() if image.format == "PNG" else image.load()
        elif path.suffix == ".tif":
            import tifffile

            with tifffile.TiffFile(path) as file:
                deque(file.pages.first.segments(), maxlen=0)
    except Exception:  # each decoder has error types of its own
        return False
    return path.is_dir() or path.stat().st_size > 0
