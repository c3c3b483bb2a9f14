"""Compose random watermarks from motifs. All coordinates are millimetres."""

import numpy as np

from archivetool.imaging.polylines import sample_polylines
from archivetool.simulation.paper import watermark_motifs as motifs
from archivetool.simulation.paper.watermark_motifs import Wires, fit_wires, mirror_wires
from archivetool.simulation.random_fields import choose_item, sample_log_uniform

EMBLEMS = (
    motifs.generate_lily,
    motifs.generate_crown,
    motifs.generate_star,
    motifs.generate_pot,
    motifs.generate_horn,
    motifs.generate_grapes,
    motifs.generate_staff,
    motifs.generate_figure,
    motifs.generate_figure,
    motifs.generate_figure,
    motifs.generate_symbol,
    motifs.generate_symbol,
)
MAX_CROWDING = 0.12
"""A real wire is too thick to be bent into finer detail than this allows."""
SEGMENT_MM = 1.5
"""Longer segments are subdivided before deformation, so that straight wires bend too."""


def generate_watermark(rng: np.random.Generator) -> Wires:
    """Return the wires of a random mark, centred on the origin, with y pointing down."""
    generate = choose_item(
        rng,
        (
            *[_compose_arms] * 3,
            *[_compose_emblem] * 3,
            *[_compose_name] * 2,
            _compose_medallion,
            _compose_cartouche,
        ),
    )
    while _measure_crowding(wires := generate(rng)) > MAX_CROWDING:
        pass
    points = np.concatenate(wires)
    centre = (0, (points[:, 1].min() + points[:, 1].max()) / 2)
    return deform_wires(rng, [wire - centre for wire in wires], sample_log_uniform(rng, 0.25, 1))


def deform_wires(rng: np.random.Generator, wires: Wires, amplitude_mm: float) -> Wires:
    """Displace `wires` by a smooth random field whose standard deviation is `amplitude_mm`."""
    wires = [_subdivide_wire(wire) for wire in wires]
    points = np.concatenate(wires)
    wavelengths_mm = np.geomspace(7, 70, 10)
    angles = rng.uniform(0, 2 * np.pi, len(wavelengths_mm))
    frequencies = 2 * np.pi / wavelengths_mm * np.array([np.cos(angles), np.sin(angles)])
    waves = np.sin(points @ frequencies + rng.uniform(0, 2 * np.pi, len(angles)))
    weights = wavelengths_mm / np.linalg.norm(wavelengths_mm) * np.sqrt(2) * amplitude_mm
    points = points + waves @ (rng.standard_normal((len(angles), 2)) * weights[:, None])
    return np.split(points, np.cumsum([len(wire) for wire in wires])[:-1])


def _measure_crowding(wires: Wires) -> float:
    """Return the fraction of the length of `wires` in 4 mm squares that hold over 13 mm of wire."""
    cells = np.floor(sample_polylines(wires, 0.5)[0] / 4).astype(int)
    lengths_mm = np.unique_counts(cells[:, 0] * 1000 + cells[:, 1]).counts * 0.5
    return float(lengths_mm[lengths_mm > 13].sum() / lengths_mm.sum())


def _subdivide_wire(wire: np.ndarray) -> np.ndarray:
    counts = np.ceil(np.hypot(*np.diff(wire, axis=0).T) / SEGMENT_MM).clip(1)
    if counts.sum() == len(counts):
        return wire
    knots, positions = np.append(0, np.cumsum(counts)), np.arange(counts.sum() + 1)
    return np.column_stack([np.interp(positions, knots, axis) for axis in wire.T])


def _place_motif(wires: Wires, centre: tuple[float, float], size_mm: float) -> Wires:
    """Fit `wires` into a square of side `size_mm` about `centre`, keeping their aspect ratio."""
    extent = np.ptp(np.concatenate(wires), axis=0)
    return fit_wires(wires, centre, *(extent / extent.max() * size_mm))


def _place_emblem(rng: np.random.Generator, centre: tuple[float, float], size_mm: float) -> Wires:
    return _place_motif(choose_item(rng, EMBLEMS)(rng), centre, size_mm)


def _place_text(rng: np.random.Generator, top_mm: float, letter_count: int) -> Wires:
    wires, height_mm = motifs.generate_text(rng, letter_count), sample_log_uniform(rng, 8, 25)
    width, height = np.ptp(np.concatenate(wires), axis=0) * height_mm
    return fit_wires(wires, (0, top_mm + height / 2), width * rng.uniform(0.85, 1.2), height)


def _add_attachments(rng: np.random.Generator, wires: Wires) -> Wires:
    """Return `wires` with an optional crest above, and a pendant and initials below."""
    points = np.concatenate(wires)
    width, top, bottom = np.ptp(points[:, 0]), points[:, 1].min(), points[:, 1].max()
    if rng.random() < 0.45:
        height = rng.uniform(14, 32)
        crown_width = min(width * rng.uniform(0.7, 1.1), 55)
        wires = wires + fit_wires(
            motifs.generate_crown(rng), (0, top - height / 2), crown_width, height
        )
    elif rng.random() < 0.4:
        size = rng.uniform(14, 35)
        wires = wires + _place_emblem(rng, (0, top - size / 2), size)
    if rng.random() < 0.4:
        size = rng.uniform(14, 36)
        wires = wires + _place_emblem(rng, (0, bottom + size / 2), size)
        bottom += size * rng.random()
    if rng.random() < 0.45:
        wires = wires + _place_text(rng, bottom + rng.uniform(1, 8), int(rng.integers(1, 6)))
    return wires


def _compose_emblem(rng: np.random.Generator) -> Wires:
    wires = _place_emblem(rng, (0, 0), sample_log_uniform(rng, 25, 85))
    return _add_attachments(rng, wires) if rng.random() < 0.6 else wires


def _compose_name(rng: np.random.Generator) -> Wires:
    wires = _place_text(rng, 0, int(rng.integers(1, 9)))
    if rng.random() < 0.45:
        bottom = np.concatenate(wires)[:, 1].max()
        wires += _place_text(rng, bottom + rng.uniform(3, 12), int(rng.integers(1, 7)))
    return _add_attachments(rng, wires) if rng.random() < 0.3 else wires


def _compose_arms(rng: np.random.Generator) -> Wires:
    width = rng.uniform(24, 62)
    height = width * rng.uniform(1, 1.45)
    wires = fit_wires(motifs.generate_shield(rng), (0, 0), width, height)
    match rng.integers(5):
        case 0:
            wires += fit_wires(
                motifs.generate_bars(rng), (0, -0.05 * height), 0.85 * width, 0.65 * height
            )
        case 1:
            charge = choose_item(rng, EMBLEMS)(rng)
            for x, y in ((-0.21, -0.2), (0.21, -0.2), (0, 0.2)):
                wires += _place_motif(charge, (x * width, y * height), 0.38 * width)
        case 2 | 3:
            wires += _place_emblem(rng, (0, 0), rng.uniform(0.55, 0.8) * width)
    if rng.random() < 0.45:
        mantling = []
        for _ in range(rng.integers(1, 4)):
            size = rng.uniform(14, 40)
            generate = choose_item(rng, (motifs.generate_scroll, motifs.generate_figure))
            centre = (width / 2 + size * rng.uniform(0, 0.35), rng.uniform(-0.8, 0.5) * height)
            mantling += _place_motif(generate(rng), centre, size)
        wires += mirror_wires(mantling)
    return _add_attachments(rng, wires)


def _compose_medallion(rng: np.random.Generator) -> Wires:
    radius, band = rng.uniform(18, 50), sample_log_uniform(rng, 2.5, 11)
    radii = [radius, radius - band, radius - band - 2.5][: rng.integers(2, 4)]
    wires = [motifs.generate_circle(0, 0, ring_radius) for ring_radius in radii]
    is_outside = band < 6
    size = rng.uniform(9, 18) if is_outside else band * 0.85
    for angle in np.linspace(0, 2 * np.pi, rng.integers(0, 16), endpoint=False):
        generate = choose_item(rng, (motifs.generate_scroll, motifs.generate_figure))
        ornament = motifs.generate_text(rng, 1) if rng.random() < 0.3 else generate(rng)
        distance = radius + size * 0.4 if is_outside else radius - band / 2
        wires += motifs.rotate_wires(_place_motif(ornament, (0, -distance), size), angle)
    generate = choose_item(rng, (*EMBLEMS, *[motifs.generate_bars] * 4))
    wires += _place_motif(generate(rng), (0, 0), 1.55 * radii[-1])
    aspect = rng.uniform(0.75, 1)
    return _add_attachments(rng, [wire * (aspect, 1) for wire in wires])


def _compose_cartouche(rng: np.random.Generator) -> Wires:
    width, height = rng.uniform(8, 40), rng.uniform(15, 50)
    half = []
    for _ in range(rng.integers(2, 8)):
        centre = (width * rng.uniform(0.3, 1), height * rng.uniform(-1, 1))
        half += _place_motif(motifs.generate_scroll(rng), centre, rng.uniform(15, 45))
    return mirror_wires(half)
