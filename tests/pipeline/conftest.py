from collections.abc import Iterator

import numpy as np
import pytest

from pipeline.http import fetcher
from tests.pages import chromium
from tests.servers import Server, fence, serve
from warehouse.trained.vectors import ENTITY, Vectors, write_vectors


@pytest.fixture
def store(tmp_path):
    """Makes a folder of vectors, `tmp_path / "vectors"`. Aliases map names to titles."""

    def make(words, titles, matrix=None, redirects=None, anchors=None):
        keys = [*words, *(ENTITY + title for title in titles)]
        matrix = np.random.default_rng(0).normal(size=(len(keys), 8)) if matrix is None else matrix
        aliases = (
            [(name, keys.index(ENTITY + title)) for name, title in (table or {}).items()]
            for table in (redirects, anchors)
        )
        write_vectors(tmp_path / "vectors", [(keys, matrix)], *aliases)
        return Vectors(tmp_path / "vectors")

    return make


@pytest.fixture
def browser(program, tmp_path):
    """Chromium at a phone's width. A script error, or anything that a page tries to load, fails the test."""
    with chromium(program, tmp_path) as driver:
        phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield driver
        assert [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.fixture
def server(monkeypatch: pytest.MonkeyPatch) -> Iterator[Server]:
    """The only thing that the test can connect to, by its address or by either of two names."""
    monkeypatch.setattr(fetcher, "BACKOFF_SECONDS", 0.002)
    with serve() as running:
        fence(monkeypatch, running, names={"photos.test": running, "slow.test": running})
        yield running
