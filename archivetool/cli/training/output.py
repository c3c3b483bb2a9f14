"""What the training commands print."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from archivetool.cli.terminal import print_line

if TYPE_CHECKING:
    from archivetool.training.fine_tuning import ValidationChange


def print_validation_changes(changes: Iterable[ValidationChange]) -> None:
    for metric, before, after, image_count in changes:
        advice = "" if after > before else "; no better, so label more or keep the old weights"
        print_line(
            f"{metric} {before:.1f} before, {after:.1f} after, "
            f"on {image_count} image(s) kept out of training{advice}"
        )
