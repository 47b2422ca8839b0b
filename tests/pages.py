"""Helpers for the tests of both pages."""

import os

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

# None of this is a tag that Ingest strips.
MARKUP = "</script><script>document.title='run'</script><svg onload=\"document.title='run'\"> <!-- {{ 7*7 }} 😀"
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def chromium(program, folder):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in [*_FLAGS, f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(folder / "saved")})
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def find(within, selector):
    return within.find_elements(By.CSS_SELECTOR, selector)


def downloaded(browser, folder, count=1):
    """Wait until the folder has this many CSV files, and return them. A download may show as an empty file at first."""

    def whole_files():
        return sorted(path for path in folder.glob("*.csv") if path.stat().st_size)

    WebDriverWait(browser, 30, 0.02, [FileNotFoundError]).until(lambda _: len(whole_files()) == count)
    return whole_files()


def assert_fits_and_is_inert(browser):
    assert browser.title != "run" and not find(browser, "svg")
    assert browser.execute_script("const page = document.documentElement; return page.scrollWidth <= page.clientWidth")
    have_loaded = "return [...document.images].every(image => image.naturalWidth > 0)"
    WebDriverWait(browser, 20, 0.02).until(lambda _: browser.execute_script(have_loaded), "an image does not load")
