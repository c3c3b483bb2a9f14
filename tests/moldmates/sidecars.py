"""Sidecars of simulated sheets, written without images so that thousands are cheap."""

import base64
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from archivetool.imaging.polylines import draw_polylines, encode_path
from archivetool.records.chain_lines import ChainLine, ChainLines, LaidLines
from archivetool.records.fingerprint import WIRES_PER_KNOT, Fingerprint
from archivetool.records.sidecar import Sidecar, Source
from archivetool.records.watermarks import Watermark, Watermarks
from archivetool.simulation.paper.watermark_designs import generate_watermark
from archivetool.simulation.paper.watermark_views import (
    bend_twin,
    simulate_detection,
    simulate_tracing,
)
from tests.moldmates.simulated import observe_traits, simulate_laid_wires

PX_PER_MM, HEIGHT_MM, CHAIN_WIRE_COUNT = 4.0, 260, 12


class SimulatedMould(NamedTuple):
    chain_mm: np.ndarray
    """The positions of the chain wires, with the watermark at zero."""
    tilts: np.ndarray
    laid_period_mm: float
    laid_wires: np.ndarray
    watermark: list


def create_mould(rng, *, has_watermark=False, spacing_mm=None):
    spacing_mm = spacing_mm or rng.normal(25.2, 1.7)
    chain_mm = rng.normal(spacing_mm, rng.lognormal(np.log(0.6), 0.45), CHAIN_WIRE_COUNT).cumsum()
    return SimulatedMould(
        chain_mm - chain_mm[CHAIN_WIRE_COUNT // 2] + rng.uniform(0, spacing_mm),
        rng.normal(0, 0.003, CHAIN_WIRE_COUNT),
        20 / rng.normal(15.6, 1.3),
        simulate_laid_wires(rng),
        generate_watermark(rng) if has_watermark else [],
    )


def create_twin(rng, mould):
    """The same spacing, laid density and design. Half of all twins have the mark within 2 mm of
    the same place among the chain lines."""
    twin = create_mould(rng, spacing_mm=np.diff(mould.chain_mm).mean())
    if rng.random() < 0.5:
        middle = CHAIN_WIRE_COUNT // 2
        shift_mm = mould.chain_mm[middle] - twin.chain_mm[middle] + rng.normal(0, 2)
        twin = twin._replace(chain_mm=twin.chain_mm + shift_mm)
    watermark = bend_twin(rng, mould.watermark)
    return twin._replace(laid_period_mm=mould.laid_period_mm, watermark=watermark)


def create_sidecar(rng, object_id, mould, *, wire_noise=None, line_count=None, flips=None):
    """`wire_noise` is None for no fingerprint, and `flips` holds the signs of x and y."""
    signs = rng.choice([-1, 1], 2) if flips is None else np.array(flips)
    to_pixels = signs * PX_PER_MM * rng.normal(1, 0.004)
    line_count = rng.integers(7, 11) if line_count is None else line_count
    first = (CHAIN_WIRE_COUNT - line_count) // 2 + rng.integers(-1, 2)
    shown = np.arange(first, first + line_count)[:: signs[0]]
    x_mm = mould.chain_mm[shown] + rng.normal(0, 0.12, line_count)
    leans_mm = (mould.tilts[shown] + rng.normal(0, 0.002, line_count)) * HEIGHT_MM / 2
    lines = []
    for x, lean in zip(x_mm, leans_mm, strict=True):
        ends = np.array([[x - lean, -HEIGHT_MM / 2], [x + lean, HEIGHT_MM / 2]])[:: signs[1]]
        start, end = (ends * to_pixels + 800).round(2).tolist()
        lines.append(ChainLine(start=start, end=end, points=[start, end], confidence=0.9))
    intervals_px = np.diff(x_mm * to_pixels[0])
    period_px = mould.laid_period_mm * PX_PER_MM * rng.normal(1, 0.01)
    record = ChainLines(
        lines=lines,
        intervals_px=intervals_px.round(2).tolist(),
        intervals_mm=(intervals_px / PX_PER_MM).round(2).tolist(),
        laid_lines=LaidLines(period_px=period_px) if lines else None,
        fingerprint=wire_noise and _create_fingerprint(rng, mould, wire_noise, signs[1] < 0),
    )
    source = Source(uri=object_id, sha256=None, width=1600, height=1600, px_per_mm=PX_PER_MM)
    sidecar = Sidecar(id=object_id, source=source, chain_lines=record)
    if mould.watermark:
        view = simulate_detection(rng, mould.watermark, matrix=np.diag(to_pixels))
        wires = [wire + 800 for wire in view.wires]
        sidecar.watermarks = Watermarks(marks=[create_watermark(wires, view.confidences)])
    return sidecar


def create_watermark(wires, confidences):
    points = np.concatenate(wires)
    width_px, height_px = np.ptp(points, axis=0)
    return Watermark(
        box=(*points.min(axis=0), *points.max(axis=0)),
        confidence=0.8,
        width_px=width_px,
        height_px=height_px,
        wires=encode_path(wires),
        wire_confidences=np.round(confidences, 2).tolist(),
    )


def _create_fingerprint(rng, mould, noise, is_reversed):
    traits = observe_traits(rng, mould.laid_wires, noise, count=rng.integers(180, 260))
    for _ in range(rng.poisson(0.5)):  # a miscounted wire
        traits = np.delete(traits, rng.integers(traits.shape[2]), axis=2)
    if is_reversed:
        traits = traits[..., ::-1].copy()
        traits[:, 0] = np.roll(traits[:, 0], -1, axis=1)
    values = np.rint(3 * traits / traits.std()).astype(np.int8)
    count = traits.shape[2]
    return Fingerprint(
        wires=count,
        bands=len(traits),
        profile=base64.b64encode(zlib.compress(values.tobytes())).decode(),
        knots=[(800, 300 + 4 * n) for n in sorted({*range(0, count, WIRES_PER_KNOT), count - 1})],
    )


def write_sidecars(results, sidecars):
    """Write the files as a scan would, before any index exists."""
    for sidecar in sidecars:
        path = Path(results, f"{sidecar.id}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sidecar.model_dump_json())
    return results


def write_tracing(rng, wires, path, *, has_scale=True, is_fragment=False):
    """Draw `wires` black on white, in a random orientation."""
    view = simulate_tracing(rng, wires, is_fragment=is_fragment)
    corner = np.concatenate(view.wires).min(axis=0) - 12
    strokes = [wire - corner for wire in view.wires]
    width, height = np.concatenate(strokes).max(axis=0).astype(int) + 12
    image = Image.fromarray(255 - draw_polylines(strokes, (height, width), 2))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **({"dpi": (view.px_per_mm * 25.4,) * 2} if has_scale else {}))
