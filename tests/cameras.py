"""Views of a flat image through a pinhole camera."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation


def photograph_plane(pixels, distance_px, tilt_degrees, turn_degrees, zoom=1.0, fill=255):
    """Return `pixels` as seen from `distance_px`, and the homography to that view.

    `tilt_degrees` is the rotation about the x and y axes of `pixels`, and `turn_degrees` is about
    the optical axis, which passes through the centre of both images.
    """
    rotation = Rotation.from_euler("xyz", [*tilt_degrees, turn_degrees], degrees=True).as_matrix()
    half_size = (np.array(pixels.shape[1::-1]) - 1) / 2
    pose = np.column_stack([rotation[:, :2], [0, 0, distance_px] - rotation[:, :2] @ half_size])
    homography = np.diag([distance_px * zoom, distance_px * zoom, 1]) @ pose
    corners = half_size * [[[0, 0], [2, 0], [2, 2], [0, 2]]]
    half_view = np.ceil(np.abs(cv2.perspectiveTransform(corners, homography)[0]).max(axis=0))
    homography[:2] += np.outer(half_view, homography[2])
    size = (2 * half_view + 1).astype(int)
    view = cv2.warpPerspective(pixels, homography, size, flags=cv2.INTER_CUBIC, borderValue=fill)
    return view, homography
