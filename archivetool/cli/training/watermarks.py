"""The command that trains the watermark model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from archivetool.cli.parameters import Device
from archivetool.cli.training.output import print_validation_changes
from archivetool.cli.training.parameters import (
    ImageDirectory,
    InitialWeights,
    MaxSeconds,
    OutputWeights,
    ReferenceData,
    Seed,
    StepCount,
)

WireMasks = Annotated[
    Path | None, Option(metavar="DIR", help="A mask of the mark's wires for each of your images.")
]


def watermarks(
    out: OutputWeights,
    images: ImageDirectory = None,
    labels: WireMasks = None,
    start: InitialWeights = None,
    data: ReferenceData = None,
    steps: StepCount = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the watermark model on simulated paper, or fine-tune it on your tracings."""
    from archivetool.training.chain_lines.runs import TrainingInputs
    from archivetool.training.watermarks.runs import train_watermark_model

    inputs = TrainingInputs(out, images, labels, start, data, steps, seed, device, max_seconds)
    print_validation_changes(train_watermark_model(inputs))
