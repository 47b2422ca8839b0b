import shutil

import pytest

from tests.docs import stand_ins
from tests.docs.markdown import PAGES
from tests.docs.reader import Reader
from tests.docs.shell import Shell, quick_programs


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """Yield the environment of a machine that has the project installed, and a folder of the reader's files."""
    programs, hub, files = (tmp_path_factory.mktemp(name) for name in ("programs", "hub", "files"))
    with quick_programs(programs, hub) as environment:
        stand_ins.write_hub(hub)
        stand_ins.write_files(files, programs)
        yield environment, files


@pytest.fixture
def open_page(machine, tmp_path, monkeypatch, request):
    """Give a function that starts a page in a fresh folder. Its keywords are further settings for luigi.cfg."""
    environment, files = machine
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    # A page's Python runs in this process, whose libraries have already read their configuration.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", environment["HF_HUB_CACHE"])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("luigi.configuration.LuigiConfigParser._instance", None)
    readers, earlier_failures = [], request.session.testsfailed

    def start(name, **settings):
        stand_ins.write_settings(**settings)
        readers.append(Reader(PAGES[name], Shell(tmp_path, environment)))
        return readers[-1]

    yield start
    if request.session.testsfailed == earlier_failures:
        assert not any(reader.remaining for reader in readers), "a page's test must follow it to its end"
