"""The commands that train the segmentation models."""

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
from archivetool.errors import UsageError

INK_STEPS, INK_TUNING_STEPS = 36_000, 5_000
LAYOUT_STEPS, LAYOUT_TUNING_STEPS = 12_000, 1_200
DCGAN_STEPS = 4_000

Masks = Annotated[
    Path | None, Option("--labels", metavar="DIR", help="A mask for each of your images.")
]
Polygons = Annotated[
    Path | None, Option("--labels", metavar="DIR", help="A JSON file for each of your images.")
]
Trunk = Annotated[
    Path | None,
    Option(metavar="FILE", help="With --data: ResNet-18's ImageNet weights, as .safetensors."),
]
USAGE_HINT = "give --images and --labels to fine-tune, or --data alone to train from the start"


def ink(
    out: OutputWeights,
    images: ImageDirectory = None,
    labels: Masks = None,
    start: InitialWeights = None,
    data: ReferenceData = None,
    steps: StepCount = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Fine-tune the ink model on your masks, or train it anew."""
    from archivetool.training.loop import TrainingPlan
    from archivetool.training.segmentation.fine_tuning import fine_tune_ink
    from archivetool.training.segmentation.ink import train_ink_model

    if images and labels and not data:
        print_validation_changes(
            fine_tune_ink(
                TrainingPlan(out, steps or INK_TUNING_STEPS, seed, device, max_seconds),
                images,
                labels,
                start,
            )
        )
    elif data and not (images or labels):
        plan = TrainingPlan(out, steps or INK_STEPS, seed, device, max_seconds)
        train_ink_model(plan, data, start)
    else:
        raise UsageError(f"train ink: {USAGE_HINT}")


def layout(
    out: OutputWeights,
    images: ImageDirectory = None,
    labels: Polygons = None,
    start: InitialWeights = None,
    data: ReferenceData = None,
    trunk: Trunk = None,
    steps: StepCount = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Fine-tune the page and ornament model on your polygons, or train it anew."""
    from archivetool.training.loop import TrainingPlan
    from archivetool.training.segmentation.layout import train_layout
    from archivetool.training.segmentation.layout_fine_tuning import fine_tune_layout

    max_seconds = max_seconds and max_seconds / 2  # the two networks are trained in turn
    if images and labels and not (data or trunk):
        plan = TrainingPlan(out, steps or LAYOUT_TUNING_STEPS, seed, device, max_seconds)
        print_validation_changes(fine_tune_layout(plan, images, labels, start))
    elif data and trunk and not (images or labels or start):
        train_layout(
            TrainingPlan(out, steps or LAYOUT_STEPS, seed, device, max_seconds), data, trunk
        )
    else:
        raise UsageError(f"train layout: {USAGE_HINT.replace('alone', 'and --trunk')}")


def dcgan(
    out: OutputWeights,
    images: Annotated[Path, Option(metavar="DIR", help="Pages; they need no labels.")],
    whole_pages: Annotated[
        bool, Option("--whole-pages", help="Learn small whole pages, not patches of writing.")
    ] = False,
    width: Annotated[
        int, Option(min=4, max=256, help="Channels of the outermost layers; DCGAN has 64.")
    ] = 16,
    steps: StepCount = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the manuscript paper's page generator, for `synthesize`."""
    from archivetool.training.loop import TrainingPlan
    from archivetool.training.segmentation.dcgan import train_dcgan

    train_dcgan(
        TrainingPlan(out, steps or DCGAN_STEPS, seed, device, max_seconds),
        images,
        width,
        whole_pages,
    )
