"""Prints the paper stocks of volumes as tables."""

from archivetool.cli.terminal import print_line, print_table
from archivetool.records.stocks import Paper, Stocks, Volume, VolumeLeaf

PAPER_COLUMNS = ("laid lines", "density", "formats")


def show_stocks(stocks: Stocks) -> None:
    for volume in stocks.volumes:
        _show_volume(volume)
        print_line()


def _show_volume(volume: Volume) -> None:
    name = f"{volume.label} ({volume.id})" if volume.label else volume.id
    unit = "page" if volume.pairing == "none" else "leaf"
    count = f"{len(volume.leaves)} {'page(s)' if unit == 'page' else 'leaves'}"
    if not any(leaf.orientation for leaf in volume.leaves):
        print_line(f"{name}: {count}, none of which shows laid lines")
        return
    print_line(f"{name}: {count}, {len({run.stock for run in volume.runs})} stock(s)")
    leaf_rows = [
        (str(leaf.number), _format_images(leaf), *_format_paper(leaf), _format_stock(leaf))
        for leaf in volume.leaves
    ]
    print_table((unit, "images", *PAPER_COLUMNS, "stock"), leaf_rows)
    run_rows = [
        (
            run.stock,
            f"{run.first_leaf}-{run.last_leaf}",
            *_format_paper(run),
            str(run.supporting_leaves),
        )
        for run in volume.runs
    ]
    if run_rows:
        print_line()
        print_table(("stock", "run", *PAPER_COLUMNS, "supported by"), run_rows)
    for change in volume.changes:
        text = f"{change.from_stock} changes to {change.to_stock} "
        text += f"at {unit} {change.leaf} ({change.page})"
        if change.earliest_leaf < change.latest_leaf:
            text += f", or anywhere from {change.earliest_leaf} to {change.latest_leaf}"
        print_line(f"{text}.")
    for number in volume.odd_leaves:
        page_id = volume.leaves[number - 1].pages[0]
        print_line(
            f"{unit.capitalize()} {number} ({page_id}) is odd: it may be a cancel or an insert."
        )


def _format_images(leaf: VolumeLeaf) -> str:
    return ", ".join(page_id.rpartition("/")[2] for page_id in leaf.pages)


def _format_paper(paper: Paper) -> tuple[str, str, str]:
    density = f"period {paper.period_px:.1f} px" if paper.period_px else ""
    if paper.per_20mm:
        density = f"{paper.per_20mm:.1f} per 20 mm"
    return paper.orientation or "", density, ", ".join(paper.formats)


def _format_stock(leaf: VolumeLeaf) -> str:
    return "odd" if leaf.odd else (leaf.stock or "") + " (pooled)" * (leaf.evidence == "pooled")
