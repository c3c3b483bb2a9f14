"""Read a user's wire masks, sample training windows from them, and measure wire F1 on them."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from archivetool.analyses.chain_lines import load_detector as load_chain_line_detector
from archivetool.analyses.chain_lines.views import read_base_view
from archivetool.analyses.watermarks.analysis import MASK, analyse_image
from archivetool.analyses.watermarks.prediction import WirePredictor
from archivetool.analyses.watermarks.views import WireView, list_views
from archivetool.errors import UsageError
from archivetool.imaging.centre_lines import trace_centre_lines
from archivetool.imaging.polylines import draw_polylines
from archivetool.options import Options
from archivetool.records.chain_lines import ChainLines
from archivetool.sources.images import open_image
from archivetool.training.fine_tuning import Measurement
from archivetool.training.labels import IMAGE_SUFFIXES, LabelPair, read_labelled_images
from archivetool.training.metrics import wires
from archivetool.training.segmentation.ink_labels import read_ink_mask
from archivetool.training.watermarks.compositing import SIDE_PX, TrainingBatch, compute_targets

STEPS = 600
LEARNING_RATE = 4e-4
MARK_SIDE_PX = 240
"""An image without chain lines is resampled so that its labelled mark has this size."""
BLANK_SIDE_PX = 640
MARK_WINDOW_FRACTION = 0.7
"""The fraction of the windows that are placed on a labelled wire instead of anywhere."""


class LabelledSheet(NamedTuple):
    pixels: np.ndarray
    """The working view, with bright wires."""
    distances_px: np.ndarray
    """From each of `pixels` to the nearest labelled wire."""
    chain_lines: ChainLines
    step_px: float


def read_labelled_sheets(images: Path, labels: Path, device: str) -> dict[LabelPair, LabelledSheet]:
    detect_lines = load_chain_line_detector(Options(device=device, previews=False))

    def read_pair(pair: LabelPair) -> LabelledSheet:
        mask = read_ink_mask(pair.label)
        with closing(open_image(pair.image)) as image:
            if mask.shape != (image.height, image.width):
                raise UsageError(
                    f"the mask is {mask.shape[1]} x {mask.shape[0]} px and the image "
                    f"{image.width} x {image.height}; save the mask at the image's size"
                )
            chain_lines = detect_lines(image).record
            if chain_lines.intervals_px:
                view = list_views(image, chain_lines)[0].view
            else:
                mark_side_px = max(cv2.boundingRect(mask.view(np.uint8))[2:])
                step_px = mark_side_px / MARK_SIDE_PX or max(mask.shape) / BLANK_SIDE_PX
                view = read_base_view(image)
                view = view.resize(min(view.step_px / step_px, 2))
        polylines = [view.map_from_image(wire) for wire in trace_centre_lines(mask)]
        is_wire = draw_polylines(polylines, view.pixels.shape) > 0
        is_dark = chain_lines.wires == "dark"
        if is_wire.any():
            is_dark = (view.pixels - cv2.blur(view.pixels, (15, 15)))[is_wire].mean() < 0
        pixels = WireView(view, "dark" if is_dark else "bright").get_network_input()
        pixels = pixels[: is_wire.shape[0], : is_wire.shape[1]]
        padding = [(0, max(SIDE_PX - side, 0)) for side in pixels.shape]
        distances_px = wires.compute_distances(np.pad(is_wire, padding, "reflect")).clip(0, SIDE_PX)
        return LabelledSheet(
            np.pad(pixels, padding, "reflect"), distances_px, chain_lines, view.step_px
        )

    return read_labelled_images(images, labels, IMAGE_SUFFIXES, ".watermarks", read_pair)


def sample_windows(
    sheets: Sequence[LabelledSheet], device: torch.device, count: int
) -> TrainingBatch:
    """Return `count` random, flipped windows of `sheets`, seeded by torch's generator."""
    rng, windows = np.random.default_rng(int(torch.randint(2**62, ()))), []
    for index in rng.integers(len(sheets), size=count):
        sheet = sheets[index]
        last_corner = np.array(sheet.pixels.shape) - SIDE_PX
        corner = rng.integers(last_corner + 1)
        wire_pixels = np.argwhere(sheet.distances_px == 0)
        if len(wire_pixels) and rng.random() < MARK_WINDOW_FRACTION:
            corner = (rng.choice(wire_pixels) - rng.integers(SIDE_PX, size=2)).clip(0, last_corner)
        region = tuple(slice(start, start + SIDE_PX) for start in corner)
        window = np.stack([sheet.pixels[region], sheet.distances_px[region]])
        windows.append(window[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])])
    pixels, distances_px = torch.from_numpy(np.stack(windows, axis=1)).to(device)
    return TrainingBatch(pixels, compute_targets(distances_px))


def measure_wire_f1(
    sheets: Mapping[LabelPair, LabelledSheet], options: Options
) -> dict[str, Measurement]:
    predictor, f1_scores = WirePredictor(options), []
    for pair, sheet in sheets.items():
        ground_truth = read_ink_mask(pair.label)
        with closing(open_image(pair.image)) as image:
            images = analyse_image(image, sheet.chain_lines, predictor).images
        predicted = np.asarray(images.get(MASK, np.zeros_like(ground_truth)))
        tolerance_px = wires.DEFAULT_TOLERANCE_PX * sheet.step_px
        f1_scores.append(wires.compute_wire_f1(ground_truth, predicted, tolerance_px))
    return {"Wire F1": Measurement(float(np.mean(f1_scores)), len(f1_scores))}
