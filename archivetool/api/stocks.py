"""The paper stocks of each volume in a results directory."""

from collections.abc import Sequence
from pathlib import Path

from archivetool.errors import ArchiveToolError, UsageError
from archivetool.records.sidecar import Sidecar
from archivetool.records.stocks import Stocks
from archivetool.sources.listing import Globs
from archivetool.stocks.pages import collect_volumes
from archivetool.stocks.volumes import analyse_volume
from archivetool.storage.result_store import ResultStore


def find_stocks(
    results: str | Path, *, include: Sequence[str] = (), pages_per_leaf: int | None = None
) -> Stocks:
    """Return the runs of one paper in each volume of `results`. No image is opened.

    `include` holds globs for the ids to use. `pages_per_leaf` is 1, 2, or None to infer it.
    """
    if pages_per_leaf not in (None, 1, 2):
        raise UsageError(f"--pages-per-leaf {pages_per_leaf}: give 1 or 2")
    globs, has_chain_line_results = Globs(include), False

    def select_sidecar(sidecar: Sidecar) -> bool:
        nonlocal has_chain_line_results
        is_selected = not globs or globs.matches(sidecar.id)
        has_chain_line_results |= is_selected and sidecar.chain_lines is not None
        return is_selected

    sidecars = filter(select_sidecar, ResultStore.open_existing(results).iter_sidecars())
    volumes = [analyse_volume(volume, pages_per_leaf) for volume in collect_volumes(sidecars)]
    if globs and not volumes:
        raise UsageError(f"--include matches no id in {results}")
    if not has_chain_line_results:
        raise ArchiveToolError(f"{results}: no object has chain-line results; scan for them first")
    return Stocks(volumes=volumes)
