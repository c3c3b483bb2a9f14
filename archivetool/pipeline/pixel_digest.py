"""A digest that recognises the same pixels in another file."""

import hashlib

from archivetool.interfaces import Image

SIDE_PX = 1500
"""The ruler search reads this level too, so the digest needs no decoding of its own."""


def compute_pixel_digest(image: Image) -> str:
    """Return the SHA-256 of the size and a reduced grey view; empty for a uniform image."""
    from archivetool.imaging.resample import choose_reduction

    pixels = image.read(reduction=choose_reduction(image, SIDE_PX), grey=True)
    if pixels.min() == pixels.max():  # blank pages of different sheets would be equal
        return ""
    return hashlib.sha256(f"{image.width}x{image.height}".encode() + pixels.tobytes()).hexdigest()
