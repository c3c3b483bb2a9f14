"""Model drawing materials with the Kubelka-Munk theory of turbid layers.

The curves are formulas that follow each material's known features, not measurements.
"""

from typing import NamedTuple

import numpy as np

SURFACE_REFLECTANCE = 0.04


class Material(NamedTuple):
    absorption: np.ndarray
    """The coefficient K at unit thickness, by wavelength."""
    scattering: float

    def composite_over(self, below: np.ndarray, thickness: np.ndarray) -> np.ndarray:
        """Return the reflectance (bands, pixels) of a layer of `thickness` over `below`."""
        a = (1 + self.absorption / self.scattering)[:, None]
        b = np.sqrt(a**2 - 1)
        tanh = np.tanh(b * self.scattering * thickness)
        return (tanh * (1 - below * a) + below * b) / (tanh * (a - below) + b)


def _compute_sigmoid(nm: np.ndarray, position: float, width: float) -> np.ndarray:
    return 1 / (1 + np.exp((position - nm) / width))


def _compute_gaussian(nm: np.ndarray, position: float, width: float) -> np.ndarray:
    return np.exp(-(((nm - position) / width) ** 2))


def _make_powder(mass_tone: np.ndarray, scattering: float) -> Material:
    return Material((1 - mass_tone) ** 2 / (2 * mass_tone) * scattering, scattering)


def make_paper_spectrum(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the reflectance of yellowed rag paper."""
    return rng.uniform(0.8, 0.88) - rng.uniform(0.25, 0.42) * np.exp((400 - nm) / 130)


def make_red_chalk(nm: np.ndarray, rng: np.random.Generator) -> Material:
    """Return haematite: an edge near 585 nm, a peak near 750 nm and a trough near 870 nm."""
    edge = 0.17 * _compute_sigmoid(nm, rng.uniform(578, 592), 13) + 0.13 * _compute_sigmoid(
        nm, 690, 35
    )
    return _make_powder(
        0.07 + edge - 0.08 * _compute_gaussian(nm, 870, 80) + 0.08 * _compute_sigmoid(nm, 970, 30),
        1.5,
    )


def make_graphite(nm: np.ndarray, rng: np.random.Generator) -> Material:
    return _make_powder(rng.uniform(0.1, 0.14) + 0.02 * (nm - 400) / 600, 1.0)


def make_iron_gall_ink(nm: np.ndarray, rng: np.random.Generator) -> Material:
    """Return a brown to black ink that becomes transparent in the near infrared."""
    browning = rng.uniform(0.1, 0.5) * np.exp((400 - nm) / 150)
    return Material(
        0.08 + browning + 1.2 * (1 - _compute_sigmoid(nm, rng.uniform(790, 850), 85)), 0.12
    )


def make_carbon_ink(nm: np.ndarray, rng: np.random.Generator) -> Material:
    return Material(rng.uniform(5, 7) * (nm / 550) ** -0.3, 0.3)


def make_bistre(nm: np.ndarray, rng: np.random.Generator) -> Material:
    """Return the soot brown of washes and stains."""
    return Material(0.1 + 1.3 * np.exp((400 - nm) / rng.uniform(220, 300)), 0.08)
