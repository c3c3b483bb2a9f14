import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from archivetool.cli.parameters import AsJson, ResultsDir
from archivetool.cli.terminal import print_table

command = typer.Typer(
    help="Score results against labels, by the papers' measures.", no_args_is_help=True
)


@command.command()
def chain_lines(
    results: ResultsDir,
    labels: Annotated[Path, Option(metavar="TABLE", help="The true lines: file, x0, y0, x1, y1.")],
    as_json: AsJson = False,
) -> None:
    """Precision, recall and F1, line and interval errors, and Dice."""
    from archivetool.storage.result_store import ResultStore
    from archivetool.training.evaluation.chain_lines import evaluate_chain_lines

    _print_metrics(evaluate_chain_lines(ResultStore.open_existing(results), labels), as_json)


@command.command()
def watermarks(
    results: ResultsDir,
    labels: Annotated[Path, Option(metavar="DIR", help="A true mask of wires for each image.")],
    as_json: AsJson = False,
) -> None:
    """Wire F1, marks located, and marks on sheets without one."""
    from archivetool.storage.result_store import ResultStore
    from archivetool.training.evaluation.watermarks import evaluate_watermarks

    _print_metrics(evaluate_watermarks(ResultStore.open_existing(results), labels), as_json)


@command.command()
def ink(
    results: ResultsDir,
    labels: Annotated[Path, Option(metavar="DIR", help="A true mask for each image.")],
    as_json: AsJson = False,
) -> None:
    """FM, pseudo-FM, PSNR and DRD, each the mean over the images."""
    from archivetool.storage.result_store import ResultStore
    from archivetool.training.evaluation.segmentation import evaluate_ink

    _print_metrics(evaluate_ink(ResultStore.open_existing(results), labels), as_json)


@command.command()
def layout(
    results: ResultsDir,
    labels: Annotated[Path, Option(metavar="DIR", help="A JSON file of polygons for each image.")],
    as_json: AsJson = False,
) -> None:
    """The IoU of pages, and the IoU and F1 of ornaments."""
    from archivetool.storage.result_store import ResultStore
    from archivetool.training.evaluation.segmentation import evaluate_layout

    _print_metrics(evaluate_layout(ResultStore.open_existing(results), labels), as_json)


@command.command()
def layers(
    class_map: Annotated[Path, Argument(metavar="MAP", help="The class map that was predicted.")],
    labels: Annotated[Path, Option(metavar="PNG", help="The true class ids; 0 is not scored.")],
    as_json: AsJson = False,
) -> None:
    """Overall and average accuracy, kappa, and each class's F1."""
    from archivetool.training.evaluation.layers import evaluate_layers

    _print_metrics(evaluate_layers(class_map, labels), as_json)


def _print_metrics(metrics: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print(json.dumps(metrics))
    else:
        print_table(
            ["measure", "value"],
            [(name, "-" if value is None else value) for name, value in metrics.items()],
        )
