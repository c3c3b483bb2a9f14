"""The options that every training shares."""

from pathlib import Path
from typing import Annotated

from typer import Option

OutputWeights = Annotated[
    Path, Option(metavar="FILE", help="The weights to write, as .safetensors.")
]
ReferenceData = Annotated[
    Path | None, Option(metavar="DIR", help="The reference data; see docs/training.md.")
]
StepCount = Annotated[int | None, Option(min=1, help="How many batches to train on.")]
MaxSeconds = Annotated[
    float | None,
    Option(min=1, help="End after this time, if that comes before --steps; the schedule follows."),
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same batches.")]
ImageDirectory = Annotated[
    Path | None, Option(metavar="DIR", help="Your own images, to fine-tune the shipped model on.")
]
InitialWeights = Annotated[
    Path | None,
    Option("--weights", metavar="FILE", help="Start from these, not from the shipped weights."),
]
