"""Smooth stacks of planes within regions, but not across their edges."""

from archivetool.analyses.layers.array_ops import (
    Array,
    compute_norm,
    copy_swapped,
    get_namespace,
)

PASS_COUNT = 3


class DomainTransform:
    """The recursive edge-aware filter of Gastal and Oliveira (2011), O(1) in its radius."""

    def __init__(self, guide: Array) -> None:
        """`guide` is (planes, rows, columns), scaled so that a typical pixel difference is 1."""
        self._vertical_steps = compute_norm(guide[:, 1:] - guide[:, :-1]) / len(guide) ** 0.5
        self._horizontal_steps = compute_norm(guide[..., 1:] - guide[..., :-1]) / len(guide) ** 0.5

    def smooth(self, planes: Array, radius_px: float, edge: float) -> Array:
        """Return `planes` averaged over `radius_px`, up to guide differences of about `edge`."""
        xp, values = get_namespace(planes), planes.swapaxes(0, 1)
        for number in range(PASS_COUNT):
            sigma_px = radius_px * 2 ** (PASS_COUNT - 1 - number) * (3 / (4**PASS_COUNT - 1)) ** 0.5
            for steps in (self._horizontal_steps.T, self._vertical_steps):
                values = copy_swapped(values, 0, 2)
                weights = xp.exp(-(2**0.5) / sigma_px * (1 + radius_px / edge * steps))
                for line in range(1, len(values)):
                    values[line] += weights[line - 1] * (values[line - 1] - values[line])
                for line in range(len(values) - 2, -1, -1):
                    values[line] += weights[line] * (values[line + 1] - values[line])
        return copy_swapped(values, 0, 1)
