"""The interface that each format implements, and the translation of its errors."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from archivetool.errors import ArchiveToolError, TooLargeError, UnavailableError, UnreadableError
from archivetool.sources.images.resolution import CameraData, Resolution

if TYPE_CHECKING:
    from archivetool.sources.images.streaming import BlockReader

MAX_STREAMED_PIXELS = 4_000_000_000
MAX_DECODED_PIXELS = 500_000_000
"""The limit for formats that can only be decoded whole."""
MAX_PAGES = 9_999
ALLOCATION_FAILURE = re.compile(
    r"(?:[iu]nsufficient|not enough|out of) ?memory|(?:cannot|failed to) allocate|bad_alloc"
    r"|allocation (?:error(?!: Security limit)|fail)",
    re.I,
)
"""Matches the ways in which codecs report that they ran out of memory."""


@dataclass
class Decoder:
    """An image's header, and access to its pixels. Sizes are as stored, before orientation."""

    width: int
    height: int
    resolution: Resolution = Resolution()  # noqa: RUF009
    camera: CameraData = CameraData()  # noqa: RUF009
    orientation: int = 1
    icc_profile: bytes | None = None
    reductions: Collection[int] = (1,)
    """The powers of two at which `decode` returns the image."""
    is_streamable: bool = False
    is_upright: bool = False
    """Whether the codec applies `orientation` itself, so that it is only recorded."""
    has_centred_samples: bool = True
    """Whether a reduced sample lies at its block's centre, or (in a wavelet) on its first pixel."""

    def __post_init__(self) -> None:
        aspect = self.resolution.pixel_aspect
        self.is_streamable &= aspect == 1  # resampling to square pixels needs the whole image
        limit = MAX_STREAMED_PIXELS if self.is_streamable else MAX_DECODED_PIXELS
        if self.width * self.height * max(aspect, 1 / aspect) > limit:
            advice = "split it" if self.is_streamable else "save it as a tiled TIFF"
            raise TooLargeError(
                f"{self.width} x {self.height} px is past the limit of {limit // 10**6} "
                f"megapixels for this kind of file; {advice}"
            )
        if self.width < 1 or self.height < 1:
            raise UnreadableError("the image has no pixels")
        if self.orientation not in range(1, 9):
            self.orientation = 1

    def decode(self, reduction: int) -> np.ndarray:
        """Return the normalised pixels of the whole image at `reduction`, one of `reductions`."""
        raise NotImplementedError

    def open_block_reader(self, reduction: int) -> BlockReader:
        """Return a reader of windows at `reduction`. Requires `is_streamable`."""
        raise NotImplementedError

    def close(self) -> None:
        pass


@contextmanager
def translate_decode_errors() -> Iterator[None]:
    """Raise `UnavailableError` for I/O errors, and `UnreadableError` for invalid content."""
    try:
        yield
    except (ArchiveToolError, ImportError, MemoryError):
        raise
    except Exception as error:
        if ALLOCATION_FAILURE.search(f"{type(error).__name__} {error}"):
            raise MemoryError(str(error)) from error
        # Codecs raise every kind of error, including OSError, but never with an errno.
        if isinstance(error, OSError) and error.errno:
            raise UnavailableError(f"cannot be read: {error.strerror}") from error
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UnreadableError(
            f"the image is damaged ({cause}); restore it from a backup"
        ) from error
