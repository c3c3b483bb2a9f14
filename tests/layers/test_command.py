import json
import shutil
from pathlib import Path

import numpy as np

from archivetool.api.layers import separate_layers
from archivetool.records.sidecar import Sidecar
from archivetool.storage.image_references import list_image_names
from archivetool.training.metrics.classes import compute_class_scores
from tests.layers.cube_factories import read_image, write_envi_cube

SAMPLES = Path(__file__).parents[2] / "sample_data/cubes"


def test_scan_applies_classifier_trained_by_layers(cli, tmp_path):
    masters, output_directory = tmp_path / "masters", tmp_path / "out"
    shutil.copytree(SAMPLES, masters, ignore=shutil.ignore_patterns("*.png", "*.csv"))
    write_envi_cube(masters / "other.hdr", np.ones((5, 9, 9), np.float32))
    stdout = cli(
        *("layers", masters / "drawing.raw", "--focus-stack", masters / "drawing-blue.hdr"),
        *("--labels", SAMPLES / "labels.png", "--classes", SAMPLES / "classes.csv"),
        *("--out", output_directory, "--name", "masters", "--save-cube"),
    ).stdout
    path = output_directory / "masters/drawing.hdr.json"
    sidecar = Sidecar.model_validate_json(path.read_bytes())
    record = sidecar.layers
    assert "red chalk" in stdout and record.map == "drawing.hdr.layers.png"
    assert (
        compute_class_scores(
            read_image(SAMPLES / "truth.png"), read_image(path.with_name(record.map))
        ).oa
        > 85
    )
    assert all(path.with_name(name).stat().st_size for name in list_image_names(record))
    colour = read_image(path.with_name(record.true_colour))[read_image(SAMPLES / "truth.png") == 2]
    assert colour[:, 0].mean() > colour[:, 1].mean() + 15

    exported = separate_layers(
        path.with_name(record.calibrated_cube), tmp_path / "again", previews=False
    )
    assert exported.layers.lighting == "already reflectance"

    cli(
        "scan",
        masters,
        "--out",
        output_directory,
        "--weights",
        path.with_name(record.weights),
        "--workers",
        1,
        "--no-previews",
        expect=3,
    )
    assert Sidecar.model_validate_json(path.read_bytes()).layers == record  # its labels stand
    blue, other = (
        json.loads(path.with_name(f"{name}.hdr.json").read_bytes())
        for name in ("drawing-blue", "other")
    )
    assert blue["layers"]["classes"][1]["name"] == "red chalk"
    assert "for 32 bands" in other["errors"][0]["message"] and "layers" not in other
    assert len(list(path.parent.glob("*.json"))) == 3


def test_unreadable_cube_prints_single_line_error(cli, tmp_path):
    write_envi_cube(tmp_path / "x.hdr", np.ones((5, 9, 9), np.uint8))
    (tmp_path / "x.raw").write_bytes(b"123")
    process = cli("layers", "x.hdr", cwd=tmp_path, expect=1)
    assert process.stderr.startswith("error: x.hdr: x.raw has 3 bytes, but the header needs 405")
    assert process.stderr.count("\n") == 1
