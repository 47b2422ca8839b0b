"""Helpers for the tests of both pages."""

import os

from selenium import webdriver
from selenium.webdriver.common.by import By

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


def assert_fits_and_is_inert(browser):
    assert browser.title != "run" and not find(browser, "svg")
    assert browser.execute_script("const page = document.documentElement; return page.scrollWidth <= page.clientWidth")
    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth > 0)")
