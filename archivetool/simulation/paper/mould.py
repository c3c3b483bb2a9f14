"""A papermaker's mould: its wires, in millimetres."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from archivetool.simulation.random_fields import sample_log_uniform

SIDE_MM = 720
"""Moulds are square, and larger than any view of them."""
KNOT_SPACING_MM = (45, 24)
"""The spacing of the knots that bend the wires: along the chain lines, and across."""


@dataclass(frozen=True)
class Mould:
    spacing_mm: float
    chain_mm: np.ndarray
    """The positions of the chain wires."""
    chain_bend_mm: np.ndarray
    """The lateral displacement of the chain wires at each knot."""
    laid_period_mm: float
    laid_mm: np.ndarray
    laid_strength: np.ndarray
    laid_sag_mm: np.ndarray
    watermark: list[np.ndarray]
    """The watermark's wires as polylines, relative to the centre of the mould."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Mould":
        spacing, period = rng.uniform(21, 32), sample_log_uniform(rng, 0.8, 1.7)
        return cls._create_from_design(rng, spacing, period, _generate_abstract_watermark(rng))

    def create_twin(self, rng: np.random.Generator) -> "Mould":
        """Return the other mould of the pair, which has the same design but its own wires."""
        scale_factors = rng.normal(1, 0.01, 2)
        watermark = [wire * scale_factors[0] + rng.normal(0, 0.8, 2) for wire in self.watermark]
        return self._create_from_design(
            rng,
            self.spacing_mm * scale_factors[0],
            self.laid_period_mm * scale_factors[1],
            watermark,
        )

    def add_narrow_interval(self, rng: np.random.Generator, at_mm: float) -> "Mould":
        """Return a mould whose chain wires end near `at_mm` with an extra, closer edge wire."""
        inner = self.chain_mm[self.chain_mm < at_mm]
        edge = inner[-1] + self.spacing_mm * rng.uniform(0.35, 0.7)
        return replace(self, chain_mm=np.append(inner, edge))

    @classmethod
    def _create_from_design(
        cls, rng: np.random.Generator, spacing: float, period: float, watermark: list[np.ndarray]
    ) -> "Mould":
        chain_wire_count = int(SIDE_MM / spacing) - 1
        jitter = rng.standard_t(5, chain_wire_count).clip(-4, 4) * sample_log_uniform(
            rng, 0.012, 0.05
        )
        knot_shape = (SIDE_MM // KNOT_SPACING_MM[0] + 1, SIDE_MM // KNOT_SPACING_MM[1] + 1)
        knot_positions_mm = np.linspace(-SIDE_MM / 2, SIDE_MM / 2, knot_shape[0])[:, None]
        bend = rng.normal(0, sample_log_uniform(rng, 0.04, 0.35), knot_shape)
        bend += knot_positions_mm * rng.normal(
            0, sample_log_uniform(rng, 0.001, 0.006), knot_shape[1]
        )
        laid_wire_count = int(SIDE_MM / period)
        drift = gaussian_filter1d(rng.standard_normal(laid_wire_count), 6) * 0.1
        gaps = period * (
            1 + drift + rng.normal(0, sample_log_uniform(rng, 0.03, 0.09), laid_wire_count)
        )
        return cls(
            spacing_mm=spacing,
            chain_mm=(np.arange(chain_wire_count) + 0.6 + rng.random() + jitter) * spacing,
            chain_bend_mm=bend.astype(np.float32),
            laid_period_mm=period,
            laid_mm=np.cumsum(gaps),
            laid_strength=rng.normal(1, 0.2, laid_wire_count),
            laid_sag_mm=rng.normal(0, 0.12, knot_shape).astype(np.float32),
            watermark=watermark,
        )


def _generate_abstract_watermark(rng: np.random.Generator) -> list[np.ndarray]:
    """Return an abstract, symmetric mark of loops and straight strokes."""
    size, angles = rng.uniform(12, 45), np.linspace(0, 2 * np.pi, 40)[:, None]
    wires = []
    for _ in range(rng.integers(3, 12)):
        centre = rng.uniform(-1, 1, 2) * size * (0.6, 1)
        if rng.random() < 0.35:
            stroke = (0, 1) if rng.random() < 0.5 else rng.normal(0, 0.6, 2)
            wire = centre + np.outer([-1, 1], stroke) * size * rng.uniform(0.2, 0.8)
        else:
            waves = (np.sin(k * angles + rng.uniform(0, 7, 2)) / k**1.5 for k in (1, 2, 3))
            wire = centre + sum(waves) * size * rng.uniform(0.1, 0.5)
        wires += [wire, wire * (-1, 1)]
    return wires
