import pytest

from archivetool.storage.result_store import ResultStore
from tests.iiif.servers import NotInstalledError, find_program
from tests.reporting.browser import launch_chromium, open_monitored_page
from tests.reporting.sidecar_factories import make_sheet_sidecar, write_opening_sidecar


@pytest.fixture
def store(tmp_path):
    store = ResultStore(tmp_path / "results #1 100%")
    write_opening_sidecar(store, "book/a/1")
    store.write(make_sheet_sidecar("prints/unscaled.tif", (30, 22, 26, 28), px_per_mm=None))
    store.write(make_sheet_sidecar("prints/wove.tif", ()))
    store.write(
        make_sheet_sidecar("=1+1, é?.tif", (20.5, 31, 26), metadata={"Orientation": "portrait"})
    )
    return store


@pytest.fixture(scope="module")
def browser():
    try:
        find_program("chromium")
    except NotInstalledError as error:
        pytest.skip(str(error))
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    with open_monitored_page(browser) as monitored_page:
        yield monitored_page
