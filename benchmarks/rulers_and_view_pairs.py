"""Rulers and reflected views: python benchmarks/rulers_and_view_pairs.py [rulers pairs]"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import get_reference_data, run_cli

from archivetool.analyses.scale_detection.ruler import read_ruler
from archivetool.sources.images import open_image
from archivetool.storage.result_store import ResultStore
from archivetool.training.evaluation.chain_lines import evaluate_chain_lines

sys.path.append(str(Path(__file__).parent.parent))
from tests.rulers import AMBIGUOUS, KINDS, simulate_ruler_capture

TRACED_PX_PER_MM = 100 / 25.4


def read_traced_sheets():
    for path in sorted((get_reference_data() / "chain-lines/traced/images").iterdir()):
        yield path.name, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)


def score_rulers(scratch):
    rng = np.random.default_rng(11)

    def print_counts(name, captures):
        ratios = []
        for pixels, px_per_mm in captures:
            cv2.imwrite(str(scratch / "a.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
            ruler = read_ruler(open_image(scratch / "a.jpg"))
            ratios.append(ruler.px_per_mm / px_per_mm if ruler else np.nan)
        errors = np.abs(np.array(ratios) - 1)
        print(
            f"{name}: {(errors <= 0.005).sum()} right, {np.isnan(errors).sum()} null, "
            f"{(errors > 0.005).sum()} wrong"
        )

    def generate_resized():
        for _, pixels in read_traced_sheets():
            zoom = np.exp(rng.uniform(np.log(0.7), np.log(3)))
            interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
            yield cv2.resize(pixels, None, None, zoom, zoom, interpolation), TRACED_PX_PER_MM * zoom

    def generate_simulated(kinds):
        for seed, graduation in enumerate([*kinds.values()] * 10, 500):
            px_per_mm = rng.uniform(3 / min(graduation[0], 1), 8)
            yield simulate_ruler_capture(seed, graduation, px_per_mm), px_per_mm

    print_counts("traced, resized", generate_resized())
    print_counts("simulated rulers", generate_simulated(KINDS))
    print_counts("simulated scales of unknown unit", generate_simulated(AMBIGUOUS))
    for pattern in (
        "layout/images/*/*/*",
        "chain-lines/none/images/*",
        "chain-lines/other/images/*",
    ):
        paths = sorted(get_reference_data().glob(pattern))
        read = {
            f"{p.parent.name}/{p.name}": r.px_per_mm
            for p in paths
            if (r := read_ruler(open_image(p)))
        }
        print(f"{pattern}: {len(read)} of {len(paths)}", read)


def score_view_pairs(scratch):
    """Each real sheet under a real woodcut, with a shifted, warped and noisy view of that ink."""
    rng, rows = np.random.default_rng(12), ["file,sheet,light"]
    woodcuts = sorted((get_reference_data() / "woodcuts").glob("*.jpg"))
    (images := scratch / "images").mkdir()
    for index, (name, sheet) in enumerate(read_traced_sheets()):
        woodcut = cv2.imread(str(woodcuts[(index + 2) % 5]), cv2.IMREAD_GRAYSCALE)[
            250:-250, 200:-200
        ]
        woodcut = cv2.resize(woodcut, sheet.shape[::-1], interpolation=cv2.INTER_AREA)
        transmittance = (woodcut / np.quantile(woodcut, 0.9)).clip(0, 1).astype(np.float32)
        backlit = cv2.GaussianBlur(transmittance, (0, 0), 0.5) ** 1.3 * sheet
        y, x = np.indices(sheet.shape, np.float32)
        dx, dy = (
            cv2.resize(k, sheet.shape[::-1], None, 0, 0, cv2.INTER_CUBIC)
            for k in 1.5 * rng.standard_normal((2, 4, 4), np.float32)
        )
        moved = cv2.remap(
            transmittance,
            x + dx + 9 + y / 125,
            y + dy - 6 - x / 125,
            cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REPLICATE,
        )
        reflected = moved * 220 + rng.normal(0, 2, sheet.shape)
        for prefix, pixels, light in (
            ("", backlit, "transmitted"),
            ("front-", reflected, "reflected"),
        ):
            cv2.imwrite(str(images / (prefix + name)), pixels.clip(0, 255).astype(np.uint8))
            rows.append(f"{prefix}{name},{index},{light}")
    (scratch / "pairs.csv").write_text("\n".join(rows))
    for name, options in (
        ("alone", ["--exclude", "front-*"]),
        ("paired", ["--metadata", scratch / "pairs.csv"]),
    ):
        run_cli(
            "scan",
            images,
            "--out",
            scratch / name,
            "--only",
            "chain-lines",
            "--no-previews",
            *options,
        )
        labels = get_reference_data() / "chain-lines/traced/lines.csv"
        print(
            f"under a woodcut, {name}: F1",
            evaluate_chain_lines(ResultStore(scratch / name), labels)["f1"],
        )


BENCHMARKS = {"rulers": score_rulers, "pairs": score_view_pairs}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            BENCHMARKS[name](Path(directory))
