import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

import archivetool
from archivetool.errors import UsageError
from archivetool.storage.result_store import ResultStore
from archivetool.training.chain_lines.fine_tuning import read_labelled_sheets
from archivetool.training.chain_lines.runs import TrainingInputs, train_chainlinenet_model
from archivetool.training.evaluation.chain_lines import evaluate_chain_lines
from archivetool.training.metrics import masks
from archivetool.training.metrics.lines import compute_f_measure


@pytest.fixture(scope="module")
def simulated_directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    cli("synthesize", "paper", "--out", directory, "--count", 3, "--dpi", 80)
    return directory


def test_fine_tuned_weights_are_used_and_evaluated(cli, simulated_directory, tmp_path):
    images, labels, weights = (
        simulated_directory / "images",
        simulated_directory / "lines.csv",
        tmp_path / "own.safetensors",
    )
    result = cli(
        "train",
        "chain-lines",
        "--images",
        images,
        "--labels",
        labels,
        "--out",
        weights,
        "--steps",
        4,
    )
    assert "on 1 image(s) kept out of training" in result.stdout
    for image in images.iterdir():
        archivetool.detect(image, tmp_path / "out", only="chain-lines", name="images")
    summary = archivetool.scan(
        images, tmp_path / "out", only="chain-lines", weights=weights, workers=1
    )
    assert summary.analysed == 3
    metrics = json.loads(
        cli("evaluate", "chain-lines", tmp_path / "out", "--labels", labels, "--json").stdout
    )
    assert metrics["f1"] > 90
    assert metrics["paper_interval_difference_mm"] < 0.5
    assert metrics["dice"] > 0.4


def test_chainlinenet_trains_and_its_weights_select_its_method(simulated_directory, tmp_path):
    inputs = TrainingInputs(tmp_path / "net", None, None, None, None, 2, 0, "cpu")
    train_chainlinenet_model(inputs, 4, ["gan", "bce", "dice", "dsac", "mle"], 2e-4)
    image = next((simulated_directory / "images").iterdir())
    sidecar = archivetool.detect(
        image, tmp_path / "out", only="chain-lines", weights=tmp_path / "net"
    )
    assert (sidecar.provenance["chain_lines"].method, sidecar.errors) == ("chainlinenet", [])


def test_invalid_labels_are_reported_before_training(simulated_directory, tmp_path):
    (labels := tmp_path / "lines.csv").write_text("file,x0,y0,x1,y1\nsheet-0001,9,9,9,9000\n")
    with pytest.raises(UsageError, match=r"sheet-0001.png: a given line lies outside"):
        read_labelled_sheets(simulated_directory / "images", labels)


def test_line_measures_agree_with_the_independent_scorer(reference_data, tmp_path):
    data, store, rng = (
        reference_data / "chain-lines/traced",
        ResultStore(tmp_path),
        np.random.default_rng(0),
    )
    for image in sorted((data / "images").iterdir())[:6]:
        sidecar = archivetool.detect(image, tmp_path, only="chain-lines", name="images")
        for line in sidecar.chain_lines.lines:  # so that there are errors to count
            line.start = (line.start[0] + rng.normal(0, 9), line.start[1])
        store.write(sidecar)
    for name in ("lines.csv", "sheets.csv"):
        header, *rows = (data / name).read_text().splitlines()
        analysed_rows = [row for row in rows if store.read("images/" + row.split(",")[0])]
        (tmp_path / name).write_text("\n".join([header, *analysed_rows]))
    scorer = [sys.executable, reference_data.parent / "tools/score.py", "chain-lines"]
    expected = json.loads(subprocess.check_output([*scorer, tmp_path, tmp_path / "images"]))
    actual = evaluate_chain_lines(store, tmp_path / "lines.csv")
    assert expected["missed"] > 0
    for key in ("found", "false", "missed", "f1", "interval_error_mm"):
        assert actual[key] == expected[key]


def test_otsu_has_its_published_figures(reference_data):
    metrics = []
    for path in sorted((reference_data / "ink/dibco2016/images").iterdir()):
        predicted = cv2.threshold(cv2.imread(str(path), 0), 0, 1, cv2.THRESH_OTSU)[1] == 0
        ground_truth = cv2.imread(str(path.parents[1] / "truth" / f"{path.stem}.png"), 0) < 128
        metrics.append(
            [
                compute_f_measure(*masks.count_pixel_matches(ground_truth, predicted)),
                masks.compute_psnr(ground_truth, predicted),
            ]
        )
    assert np.mean(metrics, axis=0) == pytest.approx([86.6, 17.8], abs=0.1)


def test_distortion_and_pseudo_recall_match_manual_calculation():
    ground_truth = np.zeros((16, 16), bool)
    ground_truth[2:7, 1:15] = True  # two blocks hold an edge
    predicted = ground_truth.copy()
    predicted[13, 8] = True  # far from any ink, so it has the maximum distortion
    assert masks.compute_drd(ground_truth, predicted) == pytest.approx(1 / 2)
    thin = ground_truth.copy()
    thin[[2, 6]] = False
    assert (
        masks.compute_pseudo_f_measure(ground_truth, thin)
        == 100
        > compute_f_measure(*masks.count_pixel_matches(ground_truth, thin))
    )


@pytest.mark.parametrize(
    ("kind", "pattern"), [("ink", "ink/dibco2016/images/*"), ("layout", "layout/images/*/*/*")]
)
def test_mask_measures_agree_with_the_independent_scorer(
    cli, reference_data, tmp_path, kind, pattern
):
    paths = sorted(reference_data.glob(pattern), key=lambda path: path.stat().st_size)
    data = reference_data / pattern.partition("/images")[0]
    for path in paths[:2] if kind == "ink" else paths[::40]:
        relative = path.relative_to(data / "images")
        label = "truth" / relative.with_suffix(".png" if kind == "ink" else ".json")
        for part in ("images" / relative, label):
            (tmp_path / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / part, tmp_path / part)
    archivetool.scan(tmp_path / "images", tmp_path / "out", only="segmentation", workers=2)
    scorer = [sys.executable, reference_data.parent / "tools/score.py", kind]
    expected = json.loads(subprocess.check_output([*scorer, tmp_path, tmp_path / "out/images"]))
    if kind == "ink":  # a label may also keep the name that a scan gave it
        (tmp_path / label).rename(tmp_path / "truth" / f"{relative}.ink.png")
    actual = json.loads(
        cli("evaluate", kind, tmp_path / "out", "--labels", tmp_path / "truth", "--json").stdout
    )
    assert len(shared_keys := actual.keys() & expected.keys()) >= 2
    assert {key: actual[key] for key in shared_keys} == {key: expected[key] for key in shared_keys}
