"""Headless Chromium, from the packages chromium and chromium-driver, as a person would use the console."""

import os
import shutil

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)
SPARING = (
    "--kiosk "
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument"
)
"""A third of Chromium's time would go on its toolbar, and on processes and frames that show nothing new."""
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
"""The flags above do not cover every request that Chromium makes of its own accord."""


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """With one wide tab, and no cookies."""
    for tab in chromium.window_handles[1:]:
        chromium.switch_to.window(tab)
        chromium.close()
    chromium.switch_to.window(chromium.window_handles[0])
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    chromium.set_width(1280)
    chromium.errors()
    return chromium


class Browser(Chrome):
    def __init__(self, profile):
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (chromium and driver):
            pytest.skip("needs chromium and chromedriver on PATH")
        options = ChromeOptions()
        options.binary_location = chromium
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in *FLAGS.split(), *SPARING.split(), LOOPBACK_ONLY, f"--user-data-dir={profile}":
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium will not start as root with it.
        super().__init__(options, ChromeService(driver))

    def expect(self, words, seconds=30):
        """Wait until a loaded page shows these words, and return all that it shows."""
        script = "return document.readyState == 'complete' ? document.body.innerText : ''"
        waiting = WebDriverWait(self, seconds, 0.05, [WebDriverException])
        return waiting.until(lambda _: words in (text := self.execute_script(script)) and text, words)

    def press(self, words):
        self.find_element(By.XPATH, f"(//a|//button)[normalize-space()='{words}']").click()

    def open_tab(self, url):
        """Returns the tab that was in front."""
        earlier = self.current_window_handle
        self.switch_to.new_window("tab")
        self.get(url)
        return earlier

    def type(self, selector, keys):
        self.find_element(By.CSS_SELECTOR, selector).send_keys(keys)

    def errors(self):
        """Scripts that failed, and breaches of a page's own policy, since the last call."""
        return [
            each
            for each in self.get_log("browser")
            if each["level"] == "SEVERE" and each["source"] != "network"
        ]

    def set_width(self, pixels):
        metrics = {"width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
