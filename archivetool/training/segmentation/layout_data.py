"""The reference data that the layout model is trained and validated on.

`model_labels.json` adds model-labelled page outlines, and boxes for the newspaper pictures that the
public labels omit or draw around a caption, in pixels of the reference images.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from archivetool.simulation.pages.labelled_page import (
    UNIT_SQUARE,
    LabelledPage,
    crop_polygon,
    shrink_polygon,
)
from archivetool.training.labels import list_files, read_rgb
from archivetool.training.reference import is_trainable, list_ink_pairs, list_layout_pages
from archivetool.training.segmentation.layout_labels import LayoutLabels, build_labelled_page

MODEL_LABELS_PATH = Path(__file__).with_name("model_labels.json")
BOOKS_IN_ORDINARY_SET = ("bnf-esp-256",)
"""A page of each of these books is also a scored case of the `ordinary` set."""
VALIDATION_MODULUS, VALIDATION_REMAINDER = 10, 1
MAX_HALFTONE_BRIGHTNESS = 0.6
"""A newspaper picture that is darker than this, relative to its paper, is a photograph."""
SAMPLE_PHOTOGRAPHS = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "coins",
    "grass",
    "gravel",
    "moon",
    "rocket",
)


@dataclass(frozen=True)
class LayoutData:
    pages: Sequence[LabelledPage]
    """The main material, and the only source of ornaments to paste."""
    newspapers: Sequence[LabelledPage] = ()
    other_pages: Sequence[LabelledPage] = ()
    """Openings, palm leaves and microfilm, which are few and are sampled more often."""
    handwriting: Sequence[np.ndarray] = ()
    """Images that show only writing: they are all page, and have no ornament."""
    photographs: Sequence[np.ndarray] = ()


def is_validation_book(book: str) -> bool:
    """Return whether `book` is in the tenth of the books that choose among checkpoints."""
    return zlib.crc32(book.encode()) % VALIDATION_MODULUS == VALIDATION_REMAINDER


def load_reference_data(data_directory: Path) -> tuple[LayoutData, LayoutData]:
    """Return the training data and the validation data, which share no book or newspaper title."""
    model_labels = json.loads(MODEL_LABELS_PATH.read_bytes())

    def load_page(path: Path, labels: dict) -> LabelledPage:
        additions = model_labels.get(path.relative_to(data_directory).as_posix(), {})
        return build_labelled_page(read_rgb(path), _merge_labels(labels, additions))

    books = {
        path: load_page(path, labels)
        for path, labels in list_layout_pages(data_directory)
        if is_trainable(path, labels) and path.parent.name not in BOOKS_IN_ORDINARY_SET
    }
    root = data_directory / "ordinary" / "training"
    newspapers, other_pages = {}, []
    for path in list_files(root / "images"):
        label_path = root / "truth" / path.relative_to(root / "images").with_suffix(".json")
        labels = json.loads(label_path.read_bytes()) if label_path.exists() else {}
        # The images whose ornaments are not labelled show only writing.
        page = load_page(path, labels | {"ornaments": labels.get("ornaments") or []})
        if path.parent.parent.name == "newspapers":
            newspapers[path] = page
        else:
            other_pages.append(page)
    handwriting = [
        cv2.pyrDown(read_rgb(path))
        for path, _ in list_ink_pairs(data_directory)
        if "dibco" in path.parts[-3]  # These are cropped inside their pages.
    ]
    photographs = _load_sample_photographs()

    def select_split(is_validation: bool) -> LayoutData:
        split_books, split_newspapers = (
            [
                page
                for path, page in group.items()
                if is_validation_book(path.parent.name) == is_validation
            ]
            for group in (books, newspapers)
        )
        pictures = _extract_halftones(split_newspapers)
        if is_validation:
            return LayoutData(split_books, split_newspapers, photographs=pictures)
        return LayoutData(
            split_books, split_newspapers, other_pages, handwriting, pictures + photographs * 4
        )

    return select_split(False), select_split(True)


def _merge_labels(labels: dict, additions: dict) -> LayoutLabels:
    """Add the model-labelled `additions` to `labels`; a box replaces any that holds its centre."""
    merged = (
        labels | {"pages": [{"polygon": polygon} for polygon in additions["pages"]]}
        if additions
        else dict(labels)
    )
    for box in np.reshape(additions.get("graphics", []), (-1, 2, 2)):
        centre = box.mean(axis=0).tolist()
        merged["ornaments"] = [
            ornament
            for ornament in merged["ornaments"]
            if cv2.pointPolygonTest(np.array(ornament["polygon"], np.float32), centre, False) < 0
        ] + [{"type": "graphic", "polygon": (box[0] + UNIT_SQUARE * (box[1] - box[0])).tolist()}]
    return LayoutLabels.model_validate(merged)


def _extract_halftones(newspapers: Sequence[LabelledPage]) -> list[np.ndarray]:
    """Return the central parts, without captions, of the photographs in `newspapers`."""
    return [
        picture
        for page in newspapers
        for _, polygon in page.ornaments or []
        if min((picture := crop_polygon(page.rgb, shrink_polygon(polygon, 0.72))).shape[:2]) > 50
        and picture.mean() < MAX_HALFTONE_BRIGHTNESS * page.paper_colour.mean()
    ]


def _load_sample_photographs() -> list[np.ndarray]:
    """Return the photographs that scikit-image and scikit-learn install as sample data."""
    import skimage.data
    from sklearn.datasets import load_sample_images

    images = [getattr(skimage.data, name)() for name in SAMPLE_PHOTOGRAPHS]
    images += load_sample_images().images
    return [
        image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) for image in images
    ]
