import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from archivetool.cli import parameters as p
from archivetool.cli.terminal import print_line
from archivetool.errors import UsageError


def command(
    results: p.ResultsDir,
    format: Annotated[
        str,
        Option(
            metavar="csv|catalogue|spectra|page-xml|annotations|corrections", help="What to write."
        ),
    ] = "csv",
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A file for a table, or a directory for page-xml and annotations.",
            show_default="stdout, or DIR/report/FORMAT",
        ),
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Only these ids; repeatable.")
    ] = None,
) -> None:
    """Write results as a table, as PAGE-XML or as IIIF annotations."""
    from archivetool.api import export
    from archivetool.tables.reader import WORKBOOK_SUFFIXES

    if (format := format.lower()) in export.DOCUMENTS:
        directory, count = export.export_documents(results, format, out, include or ())
        print(f"{count} file(s)", file=sys.stderr)
        print_line(directory)
        return
    if out and out.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UsageError(f"--out {out}: the table is CSV, which Excel opens; name it .csv")
    if out and out.is_file() and not export.is_replaceable(out, format):
        raise UsageError(f"--out {out}: is there already; delete it, or give another name")
    text = export.export_table(results, format, include or ())
    if out:
        export.write_table(results, text, out)
    elif sys.stdout.isatty():
        for line in text.splitlines():
            print_line(line)
    else:
        sys.stdout.buffer.write(text.encode())
