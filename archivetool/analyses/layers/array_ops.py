"""Array operations for both NumPy arrays and torch tensors, so that one model runs on either.

Prediction uses only these and the operations that the two libraries share. On the CPU, NumPy with
OpenCV's filters is faster than torch, and starts without importing it.
"""

from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

type Array = Any
"""A NumPy array or a torch tensor."""


def get_namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def move_to_device[T](value: T, device: Any) -> T:
    """Return `value` with its float arrays as tensors on `device`; None leaves them in NumPy.

    Dataclasses and named tuples are converted recursively.
    """
    node: Any = value
    if device is None:
        return value
    if isinstance(node, np.ndarray) and node.dtype.kind == "f":
        import torch

        node = torch.tensor(node, dtype=torch.float32, device=device)
    elif is_dataclass(node) and not isinstance(node, type):
        names = [field.name for field in fields(node)]
        node = replace(
            node, **{name: move_to_device(getattr(node, name), device) for name in names}
        )
    elif hasattr(node, "_make"):
        node = node._make(move_to_device(member, device) for member in node)
    return node


def convert_to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def convert_type(array: Array, type_name: str) -> Array:
    namespace = get_namespace(array)
    return namespace.asarray(array, dtype=getattr(namespace, type_name))


def copy_swapped(array: Array, first_axis: int, second_axis: int) -> Array:
    """Return a contiguous copy of `array` with two axes swapped."""
    swapped = array.swapaxes(first_axis, second_axis)
    copy = get_namespace(array).empty(swapped.shape, dtype=array.dtype, device=array.device)
    copy[...] = swapped
    return copy


def compute_norm(planes: Array) -> Array:
    """Return the Euclidean norm of `planes` over axis 0."""
    xp = get_namespace(planes)
    return xp.sqrt(xp.einsum("k...,k...->...", planes, planes))


def blur_planes(planes: Array, sigma_px: float) -> Array:
    """Apply a Gaussian filter to each of `planes`, whose borders are reflected."""
    if not isinstance(planes, np.ndarray):
        rows, columns = (
            _make_blur_matrix(side, sigma_px, planes.device) for side in planes.shape[1:]
        )
        return rows @ planes @ columns.T
    result, size = np.empty(planes.shape, np.float32), _get_kernel_size(sigma_px)
    for plane, target in zip(planes, result, strict=True):
        cv2.GaussianBlur(plane, (size, size), sigma_px, dst=target)
    return result


def dilate_planes(planes: Array, radius_px: int) -> Array:
    """Return the maximum of each of `planes` within a square of `radius_px`."""
    size = 2 * radius_px + 1
    if not isinstance(planes, np.ndarray):
        from torch.nn.functional import max_pool2d

        return max_pool2d(planes, size, stride=1, padding=radius_px)
    return np.array([cv2.dilate(plane, np.ones((size, size), np.uint8)) for plane in planes])


def _get_kernel_size(sigma_px: float) -> int:
    return 2 * int(np.ceil(3 * sigma_px)) + 1


@lru_cache(maxsize=64)
def _make_blur_matrix(side: int, sigma_px: float, device: Any) -> Array:
    """Return the matrix of OpenCV's one-dimensional filter, which makes both paths agree."""
    kernel = cv2.getGaussianKernel(_get_kernel_size(sigma_px), sigma_px)
    return move_to_device(cv2.filter2D(np.eye(side), -1, kernel), device)
