"""A frontal view of a tilted sheet, as an `Image`."""

import cv2
import numpy as np

from archivetool.analyses.chain_lines.geometry import apply_homography
from archivetool.analyses.chain_lines.views import build_scaling_matrix
from archivetool.interfaces import Image, Region


class RectifiedImage:
    """`image` warped by `homography`, and cropped to the box around the image's `points`."""

    def __init__(self, image: Image, homography: np.ndarray, points: np.ndarray) -> None:
        mapped = apply_homography(homography, points)
        low, high = np.floor(mapped.min(axis=0)) - 8, np.ceil(mapped.max(axis=0)) + 8
        self.width, self.height = (high - low).astype(int).tolist()
        self.orientation, self.resolution_metadata = image.orientation, image.resolution_metadata
        self.from_image = np.array([[1, 0, -low[0]], [0, 1, -low[1]], [0, 0, 1]]) @ homography
        self._image = image

    def read(
        self, region: Region | None = None, reduction: int = 1, *, grey: bool = False
    ) -> np.ndarray:
        assert not region
        scaling = build_scaling_matrix(reduction, reduction)
        return cv2.warpPerspective(
            self._image.read(reduction=reduction, grey=grey),
            np.linalg.inv(scaling) @ self.from_image @ scaling,
            (-(-self.width // reduction), -(-self.height // reduction)),
            flags=cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REFLECT,
        )

    def close(self) -> None:
        pass
