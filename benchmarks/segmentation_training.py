"""Measure what fine-tuning gains on pages that the ink model fails on (`tuning`), and whether a
DCGAN's pages help it (`generated`). With no arguments, both run."""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import get_reference_data, measure_cpu_seconds
from ink_accuracy import score_ink_set

from archivetool.inference.weights import select_weights
from archivetool.simulation.ink.atlas import InkPage
from archivetool.storage.image_encoding import write_image
from archivetool.training.labels import read_rgb
from archivetool.training.plan import TrainingPlan
from archivetool.training.reference import SCORED_INK_SETS, list_ink_pairs
from archivetool.training.segmentation.dcgan import train_dcgan
from archivetool.training.segmentation.fine_tuning import fine_tune_ink
from archivetool.training.segmentation.ink import fine_tune_ink_model
from archivetool.training.segmentation.ink_data import load_labelled_pages
from archivetool.training.segmentation.ink_labels import read_ink_mask
from archivetool.training.segmentation.synthesis import write_pages

TUNING_STEPS, DCGAN_STEPS, FURTHER_STEPS = 800, 1200, 250
GENERATED_PAGE_COUNT, GENERATED_FRACTION = 16, 0.25


def add_security_print(rng, rgb):
    """Return `rgb` under the wavy security print of a cheque, which the mask must exclude."""
    lines, x = np.zeros(rgb.shape[:2], np.uint8), np.arange(0, rgb.shape[1] + 4, 4)
    period, amplitude = rng.uniform(14, 22), rng.uniform(10, 18)
    for index, y in enumerate(range(0, len(lines) + 20, int(rng.integers(20, 30)))):
        points = np.column_stack([x, y + amplitude * np.sin(x / period + index * 2.2)])
        cv2.polylines(lines, [points.astype(np.int32)], False, 255, 1, cv2.LINE_AA)
    return (rgb * (1 - lines[..., None] / 255 * [0.7, 0.5, 0.6])).astype(np.uint8)


def benchmark_fine_tuning(data, directory):
    rng, training, test = np.random.default_rng(0), directory / "training", directory / "test"
    for index, path in enumerate(sorted(data.glob("ink/dibco201[69]*/images/*"))):
        rgb = add_security_print(rng, read_rgb(path))
        ground_truth = read_ink_mask(path.parent.parent / "truth" / f"{path.stem}.png")
        for kind, pixels in (("images", rgb), ("truth", ground_truth)):
            (part := (test if index % 2 else training) / kind).mkdir(parents=True, exist_ok=True)
            write_image(pixels, part / f"{index}.png")
    plan = TrainingPlan(directory / "tuned.safetensors", TUNING_STEPS)
    seconds = measure_cpu_seconds(
        lambda: fine_tune_ink(plan, training / "images", training / "truth", None)
    )
    print("shipped", score_ink_set(test))
    print(f"tuned for {seconds:.0f} s", score_ink_set(test, weights=plan.out))


def benchmark_generated_pages(data, directory):
    (real := directory / "real").mkdir()
    for index, (path, _) in enumerate(list_ink_pairs(data)):
        (real / f"{index}{path.suffix}").symlink_to(path)
    dcgan_plan = TrainingPlan(directory / "dcgan.safetensors", DCGAN_STEPS)
    train_dcgan(dcgan_plan, real, 16, whole_pages=False)
    pages, _ = load_labelled_pages(data)
    real_weight = sum(page.sampling_weight for page in pages)
    weight = real_weight * GENERATED_FRACTION / (1 - GENERATED_FRACTION) / GENERATED_PAGE_COUNT
    generated_pages = [
        InkPage.from_arrays(
            read_rgb(path), read_ink_mask(directory / "generated/ink" / path.name), None, weight
        )
        for path in write_pages(directory / "generated", dcgan_plan.out, GENERATED_PAGE_COUNT)
    ]
    for name, mixture in (("without", pages), ("with", pages + generated_pages)):
        plan = TrainingPlan(directory / f"{name}.safetensors", FURTHER_STEPS)
        fine_tune_ink_model(plan, mixture, select_weights("ink", ()))
        for set_name in SCORED_INK_SETS:
            metrics = score_ink_set(data / "ink" / set_name, weights=plan.out)
            print(name, "generated pages,", set_name, metrics)


if __name__ == "__main__":
    benchmarks = {"tuning": benchmark_fine_tuning, "generated": benchmark_generated_pages}
    for part in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[part](get_reference_data(), Path(scratch))
