"""Headless Chromium, with the network disabled."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.iiif.servers import find_program

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch_chromium():
    executable = find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@contextmanager
def open_monitored_page(browser, width=1360, height=860):
    """Yield a page in a new profile, and assert that it logged no error and made no request."""
    problems = []

    def record_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            problems.append(request.url)

    def record_failure(request):
        if "ABORTED" not in request.failure:  # navigation aborts pending requests
            problems.append(f"{request.url}: {request.failure}")

    with browser.new_context(viewport={"width": width, "height": height}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", record_request)
        page.on("requestfailed", record_failure)
        yield page
    assert not problems
