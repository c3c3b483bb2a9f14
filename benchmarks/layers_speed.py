"""Time `layers` on a 2000 x 2000 x 258 cube against a direct implementation of the paper.

The paper keeps 99.9% of the variance, which here is over 200 components and would not fit in
memory. The baseline uses 16, as `emap-forest` does, and 256 levels; both make it faster.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_comparison, run_cli, run_process
from PIL import Image

COMPONENTS, ROWS = 16, 50


def run_baseline_pipeline(directory):
    import higra as hg
    import spectral
    from sklearn.decomposition import PCA
    from sklearn.ensemble import RandomForestClassifier

    cube, white, dark = (
        spectral.open_image(str(directory / f"{name}cube.hdr"))
        for name in ("", "WHITEREF_", "DARKREF_")
    )
    white, dark = (np.asarray(reference.load()).mean(axis=0) for reference in (white, dark))

    def compute_features(top):
        x = (cube.read_subregion((top, top + ROWS), (0, cube.ncols)) - dark) / (white - dark)
        x = x.reshape(-1, cube.nbands)
        intensity = x.mean(axis=1, keepdims=True)
        hue = (x - intensity) / np.linalg.norm(x - intensity, axis=1, keepdims=True)
        return np.hstack([x, hue, np.ptp(x, axis=1, keepdims=True), intensity])

    pca = PCA(COMPONENTS).fit(compute_features(cube.nrows // 2))
    components = np.vstack(
        [pca.transform(compute_features(top)) for top in range(0, cube.nrows, ROWS)]
    )
    shape, step = cube.shape[:2], ROWS * cube.ncols
    cube = None  # release its memory map
    graph, planes = hg.get_4_adjacency_implicit_graph(shape), []
    for component in components.T:
        image = ((component - component.min()) / np.ptp(component) * 255).astype(np.uint8)
        planes.append(image)
        for build in (hg.component_tree_max_tree, hg.component_tree_min_tree):
            tree, levels = build(graph, image.reshape(shape))
            area = hg.attribute_area(tree)
            planes += [
                hg.reconstruct_leaf_data(tree, levels, area < 50 * n).ravel() for n in range(1, 21)
            ]
    labels = np.asarray(Image.open(directory / "labels.png")).ravel()
    forest = RandomForestClassifier(10).fit(
        np.array([plane[labels > 0] for plane in planes]).T, labels[labels > 0]
    )
    predicted = [
        forest.predict(np.array([plane[offset : offset + step] for plane in planes]).T)
        for offset in range(0, len(labels), step)
    ]
    Image.fromarray(np.concatenate(predicted).reshape(shape)).save(directory / "plain.png")


def main():
    from layers_large_cube import write_large_cube

    with tempfile.TemporaryDirectory() as scratch:
        header, ground_truth = write_large_cube(directory := Path(scratch), 4, 4, "bil")
        ours = run_cli(
            "layers", header, "--labels", directory / "labels.png", "--out", directory / "out"
        )
        plain = run_process(sys.executable, __file__, directory)
        print_comparison(
            "layers, with all its pictures",
            ours.cpu_seconds,
            "the paper's pipeline",
            plain.cpu_seconds,
        )
        for name in ("out/cube.hdr.layers.png", "plain.png"):
            is_correct = np.asarray(Image.open(directory / name)) == ground_truth
            print(f"{name}: OA {100 * is_correct.mean():.1f}")


if __name__ == "__main__":
    run_baseline_pipeline(Path(sys.argv[1])) if sys.argv[1:] else main()
