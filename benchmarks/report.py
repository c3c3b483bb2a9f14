"""Build the report of 100,000 synthetic objects, and time its gallery in Chromium.

python benchmarks/report.py [pages] [gallery]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import measure_cpu_seconds, print_comparison, run_cli

from archivetool.reporting.site.lists import build_card, write_lists
from archivetool.reporting.site.pages import Site
from archivetool.storage.result_store import ResultStore

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.reporting.browser import launch_chromium, open_monitored_page
from tests.reporting.sidecar_factories import make_sheet_sidecar

OBJECT_COUNT = 100_000


def write_sidecars(store, count):
    rng = np.random.default_rng(0)
    store.state.mkdir()
    for number in range(count):
        intervals = (rng.normal(26, 2.5) + rng.normal(0, 1, 4)).round(2).tolist()
        metadata = {"shelfmark": f"Inv. {number}", "artist": f"Master of {1400 + number % 300}"}
        object_id = f"prints/box-{number // 500}/{number}.tif"
        sidecar = make_sheet_sidecar(
            object_id, intervals, laid=round(rng.normal(19, 3), 2), metadata=metadata
        )
        (path := Path(store.get_sidecar_path(object_id))).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sidecar.model_dump_json())


def measure_pages(store):
    write_sidecars(store, OBJECT_COUNT)
    paths = list(store.root.rglob("*.json"))
    floor = measure_cpu_seconds(lambda: all(json.loads(path.read_bytes()) for path in paths))
    for job in (f"report of {OBJECT_COUNT} objects", "the same again"):
        cost = run_cli("report", store.root, "--no-groups")
        print_comparison(job, cost.cpu_seconds, "reading the sidecars", floor)
    print(f"peak memory {cost.peak_mb:.0f} MB")


def measure_gallery(store):
    """Print the CPU seconds of the page's main thread, which determine its latency."""
    site = Site(store)
    card = build_card(site, make_sheet_sidecar("prints/0.tif"), None)
    cards = (
        card._replace(
            id=f"prints/box-{n // 500}/{n}.tif",
            title=f"{n}.tif",
            search_text=f"Inv. {n} · Maître de {1400 + n % 300}",
        )
        for n in range(OBJECT_COUNT)
    )
    write_lists(site, {card.id: card for card in cards}, [])
    with launch_chromium() as browser, open_monitored_page(browser) as page:
        page.goto((site.root / "review.html").as_uri())
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")

        def get_thread_seconds():
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        page.goto((site.root / "gallery.html").as_uri())
        print(f"the gallery opens in {get_thread_seconds():.2f} s")
        for query in ("m", "maitre 1512", "inv. 777"):
            started = get_thread_seconds()
            page.fill("[name=q]", query)
            seconds = get_thread_seconds() - started
            print(f"{query!r} finds {page.inner_text('#count')} in {seconds:.2f} s")


if __name__ == "__main__":
    parts = {"pages": measure_pages, "gallery": measure_gallery}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as directory:
            parts[part](ResultStore(directory))
