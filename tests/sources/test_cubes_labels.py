import cv2
import numpy as np
import pytest
from PIL import Image

from archivetool.errors import UsageError
from archivetool.sources.cubes.class_names import ClassDefinition, read_classes
from archivetool.sources.cubes.labels import read_labels
from tests.layers.cube_factories import save_image

IDS = np.zeros((40, 40), np.uint8)
IDS[5:12, 5:30], IDS[20:28, 5:30] = 1, 2
RED, BLUE = (237, 28, 36), (63, 72, 204)


def paint_labels(*colours):
    return np.array(colours, np.uint8)[IDS]


@pytest.mark.parametrize(
    "pixels",
    [
        IDS,
        IDS.astype(np.uint16),
        np.dstack([IDS] * 3),
        paint_labels((0, 0, 0), RED, BLUE),
        paint_labels((255, 255, 255), RED, (0, 0, 0)),
        paint_labels((0, 0, 0, 0), (*RED, 255), (0, 0, 0, 255)),
        paint_labels(255, 0, 128),
    ],
)
def test_ids_or_flat_colours(tmp_path, pixels):
    assert np.array_equal(read_labels(save_image(tmp_path / "x.png", pixels)).ids, IDS)


def test_palette_indices_are_ids_unless_painted(tmp_path):
    for indices, palette in (
        (IDS, [0, 0, 0, *BLUE, *RED]),
        (2 - IDS, [*BLUE, *RED, 255, 255, 255]),
    ):
        image = Image.fromarray(indices)
        image.putpalette(palette)
        image.save(tmp_path / "x.png")
        assert np.array_equal(read_labels(tmp_path / "x.png").ids, IDS)


def test_soft_strokes_over_a_photograph(tmp_path):
    pixels = np.random.default_rng(0).integers(150, 220, (40, 40, 3)).astype(np.uint8)
    for row, colour in ((8, BLUE), (24, RED)):
        cv2.line(pixels, (5, row), (30, row + 3), colour, 6, cv2.LINE_AA)
    labels = read_labels(
        save_image(tmp_path / "x.png", pixels), read_classes("blue=ink, red=chalk")
    )
    assert labels.names == {1: "ink", 2: "chalk"}
    assert (labels.ids[9, 15], labels.ids[25, 15], labels.ids[17, 15]) == (1, 2, 0)
    assert read_labels(tmp_path / "x.png").colours == {1: RED, 2: BLUE}


def test_a_misnamed_colour_is_refused_and_an_unused_one_is_not(tmp_path):
    path = save_image(tmp_path / "x.png", paint_labels((255, 255, 255), RED, BLUE))
    with pytest.raises(UsageError, match="gives chalk, and #ed1c24 has no name"):
        read_labels(path, read_classes("green=chalk,blue=ink"))
    assert np.array_equal(read_labels(path, read_classes("red=chalk,blue=ink,green=wash")).ids, IDS)


def test_names_by_list_or_table(tmp_path):
    path = save_image(tmp_path / "x.png", IDS * 2)
    (tmp_path / "names.csv").write_bytes(
        "Classes\r\nID;Name\r\n2;R\u00f6tel\r\n\r\n4;ink\r\n".encode("cp1252")
    )
    for specification in ("R\u00f6tel, ink", "4=ink,2=R\u00f6tel,0=none", tmp_path / "names.csv"):
        assert read_labels(path, read_classes(specification)).names == {2: "R\u00f6tel", 4: "ink"}
    with pytest.raises(UsageError, match="names 1 classes, but the labels contain 2"):
        read_labels(path, [ClassDefinition("chalk")])


@pytest.mark.parametrize(
    "specification", ["300=chalk", "1=a,1=b", "reddish=chalk", "absent.csv", ","]
)
def test_bad_classes_are_rejected(specification):
    with pytest.raises(UsageError):
        read_classes(specification)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x.jpg", "JPEG"),
        ("deep.png", "up to 600"),
        ("absent.png", "No such file"),
        ("text.png", "not a readable"),
    ],
)
def test_bad_labels_are_rejected(tmp_path, name, message):
    save_image(tmp_path / "x.jpg", IDS)
    save_image(tmp_path / "deep.png", IDS * np.uint16(300))
    (tmp_path / "text.png").write_text("?")
    with pytest.raises(UsageError, match=message):
        read_labels(tmp_path / name)
