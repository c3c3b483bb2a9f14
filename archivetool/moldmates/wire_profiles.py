"""Whiten fingerprints, so that unrelated sheets' profiles are independent white noise."""

import base64
import zlib

import numpy as np

from archivetool.records.fingerprint import TRAITS, Fingerprint

WHOLE, HALVES = 0, (1, 2)
"""A sheet has three profiles: of all its compartments, and of those on each side."""
QUANTIZATION_STEPS = 32
"""Profiles are stored as bytes, with this many steps per standard deviation."""
WHITENING_BANDWIDTH = 0.06
"""The spectrum is flattened at this resolution, as many moulds share a periodic pattern."""
NORMALIZATION_WIRES = 8
"""Power is normalized over this many wires, so that two folds cannot produce a match."""


def decode_traits(fingerprint: Fingerprint) -> np.ndarray:
    """Return the stored traits with the axes (band, trait, wire)."""
    data = zlib.decompress(base64.b64decode(fingerprint.profile))
    return np.frombuffer(data, np.int8).reshape(fingerprint.bands, len(TRAITS), fingerprint.wires)


def build_wire_profiles(fingerprint: Fingerprint) -> np.ndarray:
    return whiten_traits(decode_traits(fingerprint))


def whiten_traits(traits: np.ndarray) -> np.ndarray:
    """Return the whitened profiles as flat bytes, which `unpack_profiles` reads."""
    from scipy.fft import dct, idct
    from scipy.ndimage import gaussian_filter1d

    half = len(traits) // 2
    sums = np.array([part.sum(axis=0) for part in (traits, traits[:half], traits[half:])])
    spectra = dct(_apply_rank_normalization(sums), norm="ortho")
    spectra /= np.sqrt(gaussian_filter1d(spectra**2, WHITENING_BANDWIDTH * traits.shape[2]) + 1e-9)
    white = _apply_rank_normalization(idct(spectra, norm="ortho"))
    power = np.square(white).mean(axis=1, keepdims=True)
    white /= np.sqrt(gaussian_filter1d(power, NORMALIZATION_WIRES) + 1e-9)
    return (
        np.rint(white * QUANTIZATION_STEPS)
        .clip(-127, 127)
        .astype(np.int8)
        .transpose(2, 0, 1)
        .ravel()
    )


def _apply_rank_normalization(values: np.ndarray) -> np.ndarray:
    """Map `values` to normal scores. Ties share a rank, or two blank images would match."""
    from scipy.special import ndtri

    rows = values.reshape(-1, values.shape[-1])
    ranks = [
        ordered.searchsorted(row, "left") + ordered.searchsorted(row, "right")
        for row, ordered in zip(rows, np.sort(rows), strict=True)
    ]
    return ndtri(np.reshape(ranks, values.shape) / (2 * values.shape[-1]))


def unpack_profiles(wires: np.ndarray) -> np.ndarray:
    """Return `wires` in standard deviations, with the axes (wire, profile, trait)."""
    return wires.reshape(-1, 1 + len(HALVES), len(TRAITS)) / np.float32(QUANTIZATION_STEPS)


def reverse_profiles(profiles: np.ndarray) -> np.ndarray:
    reversed_profiles = profiles[::-1].copy()
    reversed_profiles[..., 0] = np.roll(
        reversed_profiles[..., 0], -1, axis=0
    )  # a wire's spacing is to the next one
    return reversed_profiles
