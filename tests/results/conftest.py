import pytest

from tests.results.pages import chromium


@pytest.fixture
def browser(program, tmp_path):
    """Chromium at a phone's width. A script error, or anything that a page tries to load, fails the test."""
    with chromium(program, tmp_path) as driver:
        phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield driver
        assert [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"] == []
