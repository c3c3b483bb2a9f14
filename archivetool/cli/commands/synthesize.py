from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from archivetool.cli.terminal import print_line
from archivetool.errors import UsageError

command = typer.Typer(
    help="Write simulated or generated objects, with their ground truth.", no_args_is_help=True
)


def _check_output_directory(directory: Path) -> Path:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError(f"--out {directory} is not an empty directory; choose another path")
    return directory


OutputDirectory = Annotated[
    Path, Option(metavar="DIR", help="A new directory.", callback=_check_output_directory)
]
Count = Annotated[int, Option(min=1, help="The number of objects to write.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same objects.")]


@command.command("paper")
def synthesize_paper(
    out: OutputDirectory,
    count: Count = 10,
    moulds: Annotated[
        int | None, Option(min=1, help="The number of moulds that the sheets share.")
    ] = None,
    dpi: Annotated[float, Option(min=50, max=600, help="The resolution.")] = 150,
    watermarks: Annotated[
        float, Option(min=0, max=1, help="The fraction of the moulds that have a watermark.")
    ] = 0.5,
    seed: Seed = 0,
) -> None:
    """Write backlit sheets of laid paper, with their lines, watermarks and moulds."""
    from archivetool.simulation.paper.synthesis import write_sheets

    write_sheets(out, count, seed, dpi, moulds, watermarks)
    print_line(f"{count} simulated sheet(s) in {out}")


@command.command("cubes")
def synthesize_cubes(
    out: OutputDirectory,
    count: Count = 1,
    size: Annotated[int, Option(min=64, max=1024, help="The side in pixels.")] = 256,
    bands: Annotated[int, Option(min=8, max=520, help="The number of bands.")] = 258,
    seed: Seed = 0,
) -> None:
    """Write hyperspectral captures of layered drawings, with references, labels and truth."""
    from archivetool.simulation.cubes.files import write_drawing

    for number in range(seed, seed + count):
        print_line(write_drawing(out / f"drawing-{number}", number, size, bands))


@command.command("pages")
def synthesize_pages(
    out: OutputDirectory,
    weights: Annotated[Path, Option(metavar="FILE", help="What `train dcgan` wrote.")],
    count: Count = 10,
    seed: Seed = 0,
) -> None:
    """Write a DCGAN's pages, with the masks that the unsupervised method gives them."""
    from archivetool.training.segmentation.synthesis import write_pages

    write_pages(out, weights, count, seed)
    print_line(f"{count} generated page(s) in {out}")
