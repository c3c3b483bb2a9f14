"""Compare real sheets seen through a simulated tilted camera with their flat views.

python benchmarks/chain_lines_perspective.py [--views COUNT] [--seed SEED] [OPTIONS OF scan]

Half of the views are tilted about one axis of the sheet, where the focal length is unobservable.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import get_reference_data, run_cli

from archivetool.storage.result_store import ResultStore

sys.path.append(str(Path(__file__).parent.parent))
from tests.cameras import photograph_plane

PX_PER_MM, DISTANCE_MM, MAX_TILT_DEGREES = 100 / 25.4, 350, 12
MATCH_TOLERANCE_MM = 3


def write_views(directory, view_count, rng):
    """Write the whole sheets and their views, and return each view's sheet and homography."""
    directory.mkdir()
    views = {}
    for path in sorted((get_reference_data() / "chain-lines/traced/images").glob("*_all_*")):
        (directory / path.name).symlink_to(path)
        pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        for index in range(view_count):
            tilt_degrees = rng.uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES, 2)
            tilt_degrees[rng.integers(2)] *= index % 2
            turn_degrees, fill = rng.uniform(0, 360), int(rng.choice([0, 255]))
            view, homography = photograph_plane(
                pixels, DISTANCE_MM * PX_PER_MM, tilt_degrees, turn_degrees, fill=fill
            )
            name = f"{path.stem}-{index}.jpg"
            cv2.imwrite(str(directory / name), view, [cv2.IMWRITE_JPEG_QUALITY, 92])
            views[name] = path.name, homography
    return views


def compare_intervals(tilted, flat, homography):
    """Return the error and the stated uncertainty of each interval that both records have."""
    if not tilted.intervals_mm:
        return np.zeros((0, 2))
    centres, flat_centres = (
        np.array([np.add(line.start, line.end) / 2 for line in record.lines])
        for record in (tilted, flat)
    )
    centres = cv2.perspectiveTransform(centres[None], np.linalg.inv(homography))[0]
    axis = int(flat.orientation == "horizontal")
    distances = np.abs(centres[:, None, axis] - flat_centres[:, axis])
    indices = np.where(
        distances.min(axis=1) < MATCH_TOLERANCE_MM * PX_PER_MM, distances.argmin(axis=1), -9
    )
    pairs = zip(
        indices, indices[1:], tilted.intervals_mm, tilted.interval_uncertainty_mm, strict=False
    )
    rows = [
        (interval - flat.intervals_mm[min(first, second)], sigma)
        for first, second, interval, sigma in pairs
        if abs(first - second) == 1 and interval and flat.intervals_mm[min(first, second)]
    ]
    return np.reshape(rows, (-1, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=8, help="for each sheet")
    parser.add_argument("--seed", type=int, default=100)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        images, output_directory = Path(scratch, "images"), Path(scratch, "out")
        views = write_views(images, arguments.views, np.random.default_rng(arguments.seed))
        run_cli(
            "scan",
            images,
            "--out",
            output_directory,
            "--only",
            "chain-lines",
            "--no-previews",
            *options,
        )
        sidecars = ResultStore(output_directory).iter_sidecars()
        records = {Path(sidecar.id).name: sidecar.chain_lines for sidecar in sidecars}
    comparisons, accurate_count, null_count, wrong_count = [], 0, 0, 0
    for name, (flat_name, homography) in views.items():
        comparisons.append(compare_intervals(records[name], records[flat_name], homography))
        max_error_mm = np.abs(comparisons[-1][:, 0]).max(initial=0)
        has_null = not records[name].intervals_mm or None in records[name].intervals_mm
        accurate_count += not has_null and max_error_mm <= 0.3
        null_count += has_null
        wrong_count += max_error_mm >= 0.5
        if has_null or max_error_mm > 0.3:
            print(name, "has a null;" * has_null, f"errors in mm: {comparisons[-1][:, 0].round(2)}")
    errors, sigmas = np.abs(np.concatenate(comparisons)).T
    print(
        f"{len(views)} views: {accurate_count} within 0.3 mm on every interval, {null_count} with "
        f"a null, {wrong_count} off by 0.5 mm. Mean error {errors.mean():.3f} mm; "
        f"{(errors <= 2 * sigmas).mean():.1%} of {len(errors)} errors within two sigmas"
    )


if __name__ == "__main__":
    main()
