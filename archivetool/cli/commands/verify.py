import typer

from archivetool.cli import parameters as p
from archivetool.cli.terminal import format_count, print_failures, print_line
from archivetool.errors import EXIT_NEEDS_ATTENTION


def command(
    results: p.ResultsDir, as_json: p.AsJson = False, log_format: p.LogFormat = None
) -> None:
    """Check masters against their hashes, and sidecars against their files."""
    from archivetool.api.verify import verify_results

    verification = verify_results(results)
    if as_json:
        print(verification.model_dump_json())
    else:
        print_failures("Problem", verification.problems)
        print_line(
            f"{format_count(verification.objects, 'object')}, "
            f"{format_count(verification.masters_checked, 'master')} checked, "
            f"{format_count(len(verification.problems), 'problem')}"
        )
    raise typer.Exit(EXIT_NEEDS_ATTENTION if verification.problems else 0)
