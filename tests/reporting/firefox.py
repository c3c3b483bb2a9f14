"""Headless Firefox through Marionette, behind the part of Playwright's page that the tests use."""

import time
from contextlib import contextmanager

from marionette_driver import Keys, Wait
from marionette_driver.marionette import Marionette

from tests.iiif.servers import find_free_port, find_program

KEYS = {"Tab": Keys.TAB, "ArrowRight": Keys.ARROW_RIGHT, "Delete": Keys.DELETE}


class FirefoxPage:
    def __init__(self, marionette, download_directory):
        self._marionette, self.download_directory = marionette, download_directory
        self._handle = marionette.open(type="tab", focus=True)["handle"]
        self.keyboard = self

    def _activate(self):
        self._marionette.switch_to_window(self._handle)
        return self._marionette

    def goto(self, url):
        self._activate().navigate(url)

    def reload(self):
        self._activate().refresh()

    def evaluate(self, expression):
        return self._activate().execute_script(f"return {expression}", sandbox=None)

    def wait_for_function(self, function):
        Wait(self._marionette, timeout=60).until(lambda _: self.evaluate(f"({function})()"))

    def click(self, selector):
        self.wait_for_function(f"() => !document.querySelector('{selector}').disabled")
        self._activate().find_element("css selector", selector).click()

    def press(self, key):
        self._activate().actions.sequence("key", "keyboard").send_keys(KEYS[key]).perform()

    def download(self, selector, path):
        self.click(selector)
        downloaded_path, deadline = (
            self.download_directory / "corrections.csv",
            time.monotonic() + 60,
        )
        while not (downloaded_path.exists() and downloaded_path.stat().st_size):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        downloaded_path.rename(path)

    def close(self):
        self._activate().close()
        self._marionette.switch_to_window(self._marionette.window_handles[0])


@contextmanager
def launch_firefox(directory):
    """Yield a function that opens a tab. Downloads go to `directory`."""
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(directory),
        "browser.download.alwaysOpenPanel": False,
    }
    marionette = Marionette(
        bin=find_program("firefox-esr"),
        headless=True,
        port=find_free_port(),
        prefs=preferences,
        gecko_log=str(directory / "gecko.log"),
    )
    marionette.start_session()
    try:
        marionette.set_window_rect(width=1360, height=900)
        yield lambda: FirefoxPage(marionette, directory)
    finally:
        profile = marionette.instance.profile
        marionette.cleanup()
        profile.cleanup()
