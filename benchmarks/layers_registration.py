"""Measure each refinement's error in registering a warped, rotated and scaled scan."""

import time
from collections import defaultdict

import cv2
import numpy as np

from archivetool.imaging.register import register_images
from archivetool.simulation.cubes.camera import DARK_LEVEL, RED_FOCUS_NM, make_camera
from archivetool.simulation.cubes.drawing import PAPER, simulate_drawing
from archivetool.simulation.random_fields import generate_smooth_field

SIZE_PX, SCAN_PX = 512, 860


def make_grid(side):
    return np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2))


def main():
    results = defaultdict(list)
    for seed in range(3):
        drawing, rng = simulate_drawing(seed, SIZE_PX), np.random.default_rng(seed)
        capture = make_camera(seed, SIZE_PX, 16).capture(drawing.reflectance, RED_FOCUS_NM)
        fixed = (capture[2:7].mean(axis=0) - DARK_LEVEL) ** (1 / 2.2)
        for bend_px in (2, 6):
            matrix = cv2.getRotationMatrix2D((SCAN_PX / 2, SCAN_PX / 2), rng.uniform(-8, 8), 0.66)
            matrix[:, 2] -= (SCAN_PX - SIZE_PX) / 2
            bend = np.dstack(
                [bend_px * generate_smooth_field(rng, (SCAN_PX, SCAN_PX), 220) for _ in "xy"]
            )
            on_sheet = cv2.transform(make_grid(SCAN_PX), matrix) + bend
            scan = cv2.remap(
                drawing.steps[-1][..., 1], on_sheet, None, cv2.INTER_CUBIC, borderValue=235
            )
            for refinement in ("rigid", "flow", "residual-complexity"):
                started = time.process_time()
                registration = register_images(fixed, scan, refinement, min_agreement=0)
                seconds = time.process_time() - started
                back = cv2.remap(on_sheet, registration.compute_positions(), None, cv2.INTER_LINEAR)
                errors = np.linalg.norm(back - make_grid(SIZE_PX), axis=2)[drawing.truth != PAPER]
                results[bend_px, refinement].append([*np.percentile(errors, [50, 95]), seconds])

    print("| bend | refinement | median error | 95th percentile | CPU |\n|---|---|---|---|---|")
    for (bend_px, refinement), rows in results.items():
        median, high, seconds = np.mean(rows, axis=0)
        print(
            f"| {bend_px} px | {refinement} | {median:.2f} px | {high:.2f} px | {seconds:.1f} s |"
        )


if __name__ == "__main__":
    main()
