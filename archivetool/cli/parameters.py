"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from archivetool.cli.config import load_config
from archivetool.logs import LOG_FORMATS, configure_logging

MODELS_PANEL = "Models and hardware"
SCALE_PANEL = "Scale and metadata"
SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    """Return the seconds in a `text` such as 90, 45m or 1h30m."""
    part = r"\s*(\d+\.?\d*)\s*(?:([smhd])[a-z]*)?\s*"
    if not re.fullmatch(f"({part}){{1,4}}", text := str(text).lower()):
        raise typer.BadParameter(f"{text!r} is not a time such as 90s, 45m or 7h30m")
    parts = re.findall(part, text)
    if len(parts) > 1 and not all(unit for _, unit in parts):
        raise typer.BadParameter(f"{text!r}: give each number its unit, as in 7h30m")
    return sum(float(number) * SECONDS_PER_UNIT[unit or "s"] for number, unit in parts)


def get_keywords(context: typer.Context, *, but: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the command's options that have a value, by their API names."""
    skipped = ("config", "as_json", "log_format", *but)
    return {k: v for k, v in context.params.items() if v not in (None, (), []) and k not in skipped}


def _set_log_format(log_format: str | None) -> None:
    if log_format and log_format.lower() not in LOG_FORMATS:
        raise typer.BadParameter(f"{log_format!r} is not one of {', '.join(LOG_FORMATS)}")
    if log_format:
        configure_logging(log_format.lower())


LogFormat = Annotated[
    str | None,
    Option(
        metavar="text|json",
        help="The format of the log on stderr.",
        show_default="text",
        callback=_set_log_format,
    ),
]
RebindMetadata = Annotated[
    bool,
    Option(
        "--rebind-metadata",
        help="Apply each row to the master that now has its name.",
        rich_help_panel=SCALE_PANEL,
    ),
]
ResultsDir = Annotated[Path, typer.Argument(metavar="DIR", help="A results directory.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The results directory.", show_default="./results")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Name = Annotated[str | None, Option(help="A name for the source; ids start with it.")]
Config = Annotated[
    Path | None,
    Option(
        metavar="FILE.toml", help="Read options from a file.", is_eager=True, callback=load_config
    ),
]
Only = Annotated[
    list[str] | None,
    Option(
        metavar="NAMES",
        help="Some of chain-lines, watermarks, segmentation and layers, comma-separated.",
    ),
]
Crops = Annotated[bool, Option("--crops", help="Save each ornament as an image.")]
Force = Annotated[bool, Option("--force", help="Analyse again what is up to date.")]
Device = Annotated[
    str, Option(metavar="auto|cpu|cuda[:N]", help="Where models run.", rich_help_panel=MODELS_PANEL)
]
BatchSize = Annotated[
    int | None, Option(help="Tiles in one forward pass.", rich_help_panel=MODELS_PANEL)
]
Method = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A method to use instead of a default; repeatable.",
        rich_help_panel=MODELS_PANEL,
    ),
]
WeightsFiles = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Weights to use instead of shipped ones; repeatable.",
        rich_help_panel=MODELS_PANEL,
    ),
]
Dpi = Annotated[float | None, Option(help="The true resolution.", rich_help_panel=SCALE_PANEL)]
SheetMm = Annotated[
    str | None,
    Option(metavar="HxW", help="The size of the whole sheet in mm.", rich_help_panel=SCALE_PANEL),
]
ScaleTags = Annotated[
    str | None,
    Option(
        metavar="auto|trust|ignore",
        help="Whether to believe files' dpi tags.",
        show_default="auto",
        rich_help_panel=SCALE_PANEL,
    ),
]
MetadataTable = Annotated[
    Path | None,
    Option(
        metavar="TABLE",
        help="Each object's scale, shelfmark and so on.",
        rich_help_panel=SCALE_PANEL,
    ),
]
CorrectionsTable = Annotated[
    Path | None,
    Option(metavar="TABLE", help="Lines that replace the detector's.", rich_help_panel=SCALE_PANEL),
]
Pace = Annotated[
    float | None,
    Option(
        help="Requests a second to each host, over all workers.",
        show_default="5",
        rich_help_panel="IIIF",
    ),
]
Token = Annotated[
    list[str] | None,
    Option(
        metavar="HOST=TOKEN",
        envvar="ARCHIVETOOL_TOKEN",
        help="A bearer token, and the host that it is for; repeatable.",
        rich_help_panel="IIIF",
    ),
]
Choice = Annotated[
    list[str] | None,
    Option(
        metavar="LABEL",
        help="Of a view's alternatives, only those whose label holds this; repeatable.",
        rich_help_panel="IIIF",
    ),
]
