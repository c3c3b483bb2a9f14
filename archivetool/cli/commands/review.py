from typing import Annotated

from typer import Option

from archivetool.cli import parameters as p


def command(
    results: p.ResultsDir,
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on 127.0.0.1.", show_default="a free one")
    ] = 0,
    groups: Annotated[bool, Option(help="Look for moldmate groups, and show them.")] = True,
) -> None:
    """Serve the report on this machine, and save each correction directly. Ctrl-C stops it."""
    from archivetool.api.review import open_review_server

    with open_review_server(results, port=port, groups=groups) as server:
        print(server.get_url(), flush=True)
        server.serve_forever()
