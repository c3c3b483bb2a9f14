"""The commands that train the chain-line models."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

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

Labels = Annotated[Path | None, Option(metavar="TABLE", help="Their lines: file, x0, y0, x1, y1.")]


def chain_lines(
    out: OutputWeights,
    images: ImageDirectory = None,
    labels: Labels = None,
    start: InitialWeights = None,
    data: ReferenceData = None,
    steps: StepCount = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the chain-line model on simulated paper, or fine-tune it on your lines."""
    from archivetool.training.chain_lines.runs import TrainingInputs, train_compact_model

    print_validation_changes(
        train_compact_model(
            TrainingInputs(out, images, labels, start, data, steps, seed, device, max_seconds)
        )
    )


def chain_line_classifier(
    out: OutputWeights,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="The chain-line network, if not the shipped one.")
    ] = None,
    data: ReferenceData = None,
    pages: Annotated[int, Option(min=1, help="The number of pages to simulate.")] = 6000,
    workers: Annotated[int | None, Option(min=1, help="Processes; by default, one a core.")] = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Fit the classifier that accepts or rejects the network's chain lines."""
    from archivetool.options import Options
    from archivetool.training.chain_lines.classifier import collect_examples, fit_classifier

    options = Options(weights=(weights,) if weights else (), device=device)
    examples = collect_examples(data, options, pages, seed, workers, max_seconds)
    for name, value in fit_classifier(examples, out).items():
        echo(f"{name}: {value}")


def chainlinenet(
    out: OutputWeights,
    width: Annotated[
        int, Option(min=4, max=128, help="The generator's F; the paper's is 64.")
    ] = 16,
    losses: Annotated[str, Option(help="The terms of the loss.")] = "gan,bce,dice,dsac,mle",
    learning_rate: Annotated[float, Option(min=1e-7, max=0.1, help="Adam's step.")] = 2e-4,
    images: ImageDirectory = None,
    labels: Labels = None,
    start: InitialWeights = None,
    data: ReferenceData = None,
    steps: StepCount = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the ChainLineNet paper's network, or fine-tune it on your lines."""
    from archivetool.training.chain_lines.runs import TrainingInputs, train_chainlinenet_model

    inputs = TrainingInputs(out, images, labels, start, data, steps, seed, device, max_seconds)
    print_validation_changes(
        train_chainlinenet_model(
            inputs, width, losses.lower().replace(",", " ").split(), learning_rate
        )
    )
