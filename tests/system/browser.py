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


class Browser(Chrome):
    def __init__(self, profile):
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (chromium and driver):
            pytest.skip("needs chromium and chromedriver on PATH")
        options = ChromeOptions()
        options.binary_location = chromium
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in *FLAGS.split(), f"--user-data-dir={profile}":
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium will not start as root with it.
        super().__init__(options, ChromeService(driver))

    def expect(self, words):
        """Wait until a loaded page shows these words, and return all that it shows."""
        script = "return document.readyState == 'complete' ? document.body.innerText : ''"
        waiting = WebDriverWait(self, 180, 0.05, [WebDriverException])
        return waiting.until(lambda _: words in (text := self.execute_script(script)) and text, words)

    def press(self, words):
        self.find_element(By.XPATH, f"(//a|//button)[normalize-space()='{words}']").click()

    def type(self, selector, keys):
        self.find_element(By.CSS_SELECTOR, selector).send_keys(keys)

    def set_width(self, pixels):
        metrics = {"width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
