from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from archivetool.cli import parameters as p

LABELS, CAPTURES, PAPER = "Labels", "Captures and references", "With --method emap-forest"


def command(
    context: typer.Context,
    cube: Annotated[
        Path,
        typer.Argument(
            metavar="CUBE",
            help="ENVI, TIFF, Zarr or HDF5; a capture or band directory; or an RGB scan.",
        ),
    ],
    out: p.Out = None,
    as_json: p.AsJson = False,
    name: p.Name = None,
    save_cube: Annotated[
        bool, Option("--save-cube", help="Also write the calibrated cube.")
    ] = False,
    cube_format: Annotated[
        str | None,
        Option(metavar="zarr|envi", help="The format for --save-cube.", show_default="zarr"),
    ] = None,
    reference_spectra: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A table or ENVI library; lists each material's nearest spectra."
        ),
    ] = None,
    config: p.Config = None,
    labels: Annotated[
        Path | None,
        Option(
            metavar="PNG",
            help="Class ids, 0 for none; or strokes in flat colours.",
            rich_help_panel=LABELS,
        ),
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="LIST|TABLE",
            help="Their names, as in 2=chalk,3=ink or red=chalk,blue=ink.",
            rich_help_panel=LABELS,
        ),
    ] = None,
    rgb: Annotated[
        Path | None,
        Option(
            metavar="IMAGE",
            help="A scan of the sheet, on which labels may be painted.",
            rich_help_panel=LABELS,
        ),
    ] = None,
    steps: Annotated[
        list[Path] | None,
        Option(
            metavar="IMAGE",
            help="A scan after each drawing step, in order; repeatable.",
            rich_help_panel=LABELS,
        ),
    ] = None,
    registration: Annotated[
        str | None,
        Option(
            metavar="METHOD",
            help="For scans: rigid, flow or residual-complexity.",
            show_default="residual-complexity",
            rich_help_panel=LABELS,
        ),
    ] = None,
    focus_stack: Annotated[
        list[Path] | None,
        Option(
            metavar="CUBE",
            help="The same sheet at another focus; repeatable.",
            rich_help_panel=CAPTURES,
        ),
    ] = None,
    split_band: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Take bands 1 to N from CUBE and the rest from the second.",
            show_default="the sharper",
            rich_help_panel=CAPTURES,
        ),
    ] = None,
    white: Annotated[
        list[Path] | None,
        Option(
            metavar="CUBE",
            help="A white reference, one for each capture.",
            rich_help_panel=CAPTURES,
        ),
    ] = None,
    dark: Annotated[
        list[Path] | None,
        Option(
            metavar="CUBE", help="A dark reference, one for each capture.", rich_help_panel=CAPTURES
        ),
    ] = None,
    white_region: Annotated[
        str | None,
        Option(
            metavar="X0,Y0,X1,Y1",
            help="A box of pixels on a white tile in the frame.",
            rich_help_panel=CAPTURES,
        ),
    ] = None,
    white_reflectance: Annotated[
        str | None,
        Option(
            metavar="VALUE|FILE",
            help="The white standard's certified reflectance, such as 0.95, or its curve.",
            show_default="1",
            rich_help_panel=CAPTURES,
        ),
    ] = None,
    wavelengths: Annotated[
        str | None,
        Option(
            metavar="FIRST:LAST|LIST|FILE",
            help="The bands' wavelengths in nm, such as 400:1000 or 365,450,520.",
            rich_help_panel=CAPTURES,
        ),
    ] = None,
    features: Annotated[
        str | None,
        Option(
            metavar="SET",
            help="One of the paper's twelve, such as HSI-h.",
            show_default="HSIhSI-EMAP",
            rich_help_panel=PAPER,
        ),
    ] = None,
    attributes: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="EMAP's: some of area, deviation and moment.",
            show_default="area",
            rich_help_panel=PAPER,
        ),
    ] = None,
    device: p.Device = "auto",
    batch_size: p.BatchSize = None,
    method: p.Method = None,
    weights: p.WeightsFiles = None,
) -> None:
    """Map the materials of one cube, and separate its layers."""
    from archivetool.api.layers import separate_layers
    from archivetool.cli.sidecar_output import print_sidecar

    sidecar = separate_layers(**p.get_keywords(context))
    print_sidecar(sidecar, out, as_json=as_json)
