"""A user's images and their labels: paired, checked and split before any training starts."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archivetool.errors import ArchiveToolError, TooLargeError, UsageError
from archivetool.interfaces import MAX_IN_MEMORY_PIXELS
from archivetool.sources import directories
from archivetool.sources.images import open_image

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in sorted(directories.IMAGE_SUFFIXES))
VALIDATION_FRACTION = 0.2
MAX_REPORTED_ERRORS = 5


class LabelPair(NamedTuple):
    image: Path
    label: Path
    object: str
    """The unit of splitting: the image's directory if there are several, else the image."""


def list_files(directory: Path, suffixes: Sequence[str] = IMAGE_SUFFIXES) -> list[Path]:
    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    ]
    if not paths:
        cause = (
            f"contains no {', '.join(suffixes)} files"
            if directory.is_dir()
            else "is not a directory"
        )
        raise UsageError(f"{directory}: {cause}")
    return paths


def read_rgb(path: Path) -> np.ndarray:
    with closing(open_image(path)) as image:
        if image.width * image.height > MAX_IN_MEMORY_PIXELS:
            raise TooLargeError(
                f"over {MAX_IN_MEMORY_PIXELS // 10**6} megapixels; train on crops of it"
            )
        return image.read()


def read_labelled_images[ExampleT](
    images: Path,
    labels: Path,
    suffixes: Sequence[str],
    scan_suffix: str,
    read_pair: Callable[[LabelPair], ExampleT],
) -> dict[LabelPair, ExampleT]:
    """Pair each image with its label, and return what `read_pair` gives for each pair.

    The label of `a/b.tif` is `a/b` or `a/b.tif` with one of `suffixes`, or the
    `a/b.tif<scan_suffix>` that a scan wrote. One error reports all invalid pairs.
    """
    if images.resolve() == labels.resolve() and suffixes == IMAGE_SUFFIXES:
        raise UsageError(f"{labels}: masks and images must be in separate directories")
    labels_by_key = defaultdict(list)
    for path in list_files(labels, suffixes):
        labels_by_key[path.relative_to(labels).with_suffix("").as_posix().lower()].append(path)
    paths = [path for path in list_files(images) if labels not in path.parents or labels == images]
    has_subdirectories = len({path.parent for path in paths}) > 1
    examples, errors = {}, []
    for path in paths:
        name = path.relative_to(images)
        keys = {name.with_suffix("").as_posix(), name.as_posix(), name.as_posix() + scan_suffix}
        matches = [label for key in sorted(keys) for label in labels_by_key.get(key.lower(), [])]
        if len(matches) != 1:
            errors.append(f"{name} has {len(matches) or 'no'} labels in {labels}")
            continue
        pair = LabelPair(path, matches[0], str(name.parent if has_subdirectories else name))
        try:
            examples[pair] = read_pair(pair)
        except ArchiveToolError as error:
            errors.append(f"{name} with {pair.label.name}: {error}")
    if errors:
        raise UsageError(join_errors(errors))
    used = {pair.label for pair in examples}
    if unused := [path for group in labels_by_key.values() for path in group if path not in used]:
        log.warning("%d label files match no image, such as %s", len(unused), unused[0])
    return examples


def join_errors(errors: Sequence[str]) -> str:
    """Return the first of `errors` on one line, with the count of the others."""
    omitted_count = len(errors) - MAX_REPORTED_ERRORS
    suffix = f"; and {omitted_count} more" if omitted_count > 0 else ""
    return "; ".join(errors[:MAX_REPORTED_ERRORS]) + suffix


def split_by_object(
    pairs: Sequence[LabelPair], seed: int
) -> tuple[list[LabelPair], list[LabelPair]]:
    """Split `pairs` into a training set and a validation set that share no object."""
    objects = sorted({pair.object for pair in pairs})
    count = max(round(len(objects) * VALIDATION_FRACTION), 1) if len(objects) > 1 else 0
    order = np.random.default_rng(seed).permutation(len(objects))
    validation_objects = {objects[index] for index in order[:count]}
    if not validation_objects:
        log.warning("There is only one labelled image, so training runs without validation")
    return (
        [pair for pair in pairs if pair.object not in validation_objects],
        [pair for pair in pairs if pair.object in validation_objects],
    )
