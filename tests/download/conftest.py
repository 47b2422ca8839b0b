from collections.abc import Iterator

import pytest

from pipeline.fetching import fetcher
from tests.servers import Server, fence, serve


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(fetcher, "BACKOFF_SECONDS", 0.002)


@pytest.fixture
def server(monkeypatch: pytest.MonkeyPatch) -> Iterator[Server]:
    """The only thing that the test can connect to, by its address or by either of two names."""
    with serve() as running:
        fence(monkeypatch, running, names={"photos.test": running, "slow.test": running})
        yield running
