"""Scan the same images on a CPU in float32 and on a GPU, and compare the lines and the masks.

python benchmarks/gpu_agreement.py DIRECTORY... [-- SCAN_OPTION...]

The second scan's options default to `--device cuda`.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

TYPICAL_INTERVAL_MM = 25
"""Converts pixels to millimetres for an image without a scale."""
LINE_TOLERANCE_MM = 0.05


def run_scan(directories, output_directory, options, environment):
    command = [sys.executable, "-m", "archivetool", "scan", *directories, "--out", output_directory]
    subprocess.run([*command, *options], env=os.environ | environment, check=True)


def measure_line_distances_mm(expected, actual):
    """Return each line's largest distance from its counterpart, or None if the counts differ."""
    expected_lines, actual_lines = (
        sidecar["chain_lines"]["lines"] for sidecar in (expected, actual)
    )
    if len(expected_lines) != len(actual_lines):
        return None
    intervals_px = expected["chain_lines"]["intervals_px"]
    px_per_mm = expected["source"].get("px_per_mm") or (
        np.median(intervals_px) / TYPICAL_INTERVAL_MM if intervals_px else 1
    )
    distances = []
    for expected_line, actual_line in zip(expected_lines, actual_lines, strict=True):
        start, end = np.array([expected_line["start"], expected_line["end"]])
        normal = (end - start)[::-1] * (1, -1) / np.linalg.norm(end - start)
        offsets = (np.array([actual_line["start"], actual_line["end"]]) - start) @ normal
        distances.append(np.abs(offsets).max() / px_per_mm)
    return distances


def list_masks(sidecar):
    masks = dict((sidecar.get("segmentation") or {}).get("masks", {}))
    if watermark_mask := (sidecar.get("watermarks") or {}).get("mask"):
        masks["watermarks"] = watermark_mask
    return masks


def read_mask(sidecar_path, name):
    return cv2.imread(str(sidecar_path.with_name(name)), cv2.IMREAD_GRAYSCALE) if name else 0


def compare_results(expected_directory, actual_directory):
    distances_mm, different_counts, mask_agreements, image_count = [], [], defaultdict(list), 0
    for expected_path in sorted(expected_directory.glob("[!.]*/**/*.json")):
        actual_path = actual_directory / expected_path.relative_to(expected_directory)
        expected, actual = (json.loads(path.read_bytes()) for path in (expected_path, actual_path))
        image_count += 1
        if (distances := measure_line_distances_mm(expected, actual)) is None:
            different_counts.append(expected["id"])
        distances_mm += distances or []
        expected_masks, actual_masks = list_masks(expected), list_masks(actual)
        for kind in expected_masks | actual_masks:
            is_equal = read_mask(expected_path, expected_masks.get(kind)) == read_mask(
                actual_path, actual_masks.get(kind)
            )
            mask_agreements[kind].append(100 * is_equal.mean())
    return {
        "images": image_count,
        "images_with_different_line_counts": different_counts,
        "lines": len(distances_mm),
        "lines_beyond_tolerance": int(np.sum(np.greater(distances_mm, LINE_TOLERANCE_MM))),
        "line_distance_mm_median_p99_max": np.percentile(distances_mm or 0, (50, 99, 100))
        .round(4)
        .tolist(),
        "mask_agreement_percent_mean_min": {
            kind: np.round([np.mean(values), np.min(values)], 4).tolist()
            for kind, values in mask_agreements.items()
        },
    }


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    directories, options = arguments[:split], arguments[split + 1 :] or ["--device", "cuda"]
    with tempfile.TemporaryDirectory() as directory:
        expected, actual = Path(directory, "expected"), Path(directory, "actual")
        run_scan(directories, expected, ["--device", "cpu"], {"ARCHIVETOOL_PRECISION": "float32"})
        run_scan(directories, actual, options, {})
        print(json.dumps(compare_results(expected, actual)))


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
