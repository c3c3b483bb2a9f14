"""An image without a service, downloaded whole to a temporary file."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from archivetool.interfaces import Region
from archivetool.sources.iiif.documents import NotIiifError
from archivetool.sources.images import open_image
from archivetool.sources.images.decoder import translate_decode_errors


class DownloadedImage:
    def __init__(self, content: bytes, state_directory: Path | None) -> None:
        if content[:100].lstrip().startswith((b"<", b"{")):
            raise NotIiifError("the server sends HTML or JSON instead of the image; check access")
        directory = state_directory / "partial" if state_directory else None
        with translate_decode_errors(), ExitStack() as stack:
            if directory:
                directory.mkdir(parents=True, exist_ok=True)
            path = Path(stack.enter_context(TemporaryDirectory(dir=directory)), "image")
            path.write_bytes(content)
            self._image = image = stack.enter_context(closing(open_image(path)))
            self._stack = stack.pop_all()
        self.width, self.height = image.width, image.height
        self.orientation, self.resolution_metadata = image.orientation, image.resolution_metadata

    def read(
        self, region: Region | None = None, reduction: int = 1, *, grey: bool = False
    ) -> np.ndarray:
        return self._image.read(region, reduction, grey=grey)

    def close(self) -> None:
        self._stack.close()
