"""The command line: every module of `commands` is a command, and one handler prints errors."""

import atexit
import gc
import logging
import os
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from archivetool import __version__
from archivetool.cli import commands, parameters
from archivetool.errors import ArchiveToolError
from archivetool.logs import configure_logging


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"archivetool {__version__}")
        raise typer.Exit


def _accept_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version and exit.", is_eager=True, callback=_print_version
        ),
    ] = False,
    log_format: parameters.LogFormat = None,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Chain lines, moldmates, page masks and drawing layers for digitized archives.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(_accept_global_options)
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command(module.name)(command)
    return app


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    configure_logging("text")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spinning threads crawl on a busy machine
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    atexit.register(gc.freeze)  # sweeping torch's objects on the way out takes a third of a second
    try:
        build_app()(prog_name="archivetool")
    except (ArchiveToolError, OSError) as error:
        logging.getLogger(__name__).error("error: %s", error)
        sys.exit(getattr(error, "exit_code", ArchiveToolError.exit_code))
