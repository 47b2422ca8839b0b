"""Ordinary slips on the command line."""

import configparser
import re
import subprocess
import sys

import pytest

from pipeline.settings import FIELDS, resolve
from tasks import Ingest
from tasks.cli import main
from warehouse.errors import JoganicError


def luigi(folder, words):
    command = [sys.executable, "-m", "luigi", "--module", "tasks", *words.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("BuildFeature", "Did you mean 'BuildFeatures'?"),
        ("Ingest --text_tokens 800", "Did you mean '--text-tokens'?"),
        ("Ingest --workers 1 --preset newsrom", "Did you mean 'newsroom'?"),
        ("--local-scheduler Report --report-templates who+wen", "Did you mean 'when'?"),
        ("Ingest --retry-failed", "true or false"),
        ("Ingest --source my archive.csv", "quotes"),
        ("", "Name a task"),
    ],
)
def test_a_slip_gets_one_line_with_a_hint(tmp_path, words, hint):
    done = luigi(tmp_path, words)
    assert done.returncode and done.stderr.count("\n") == 1 and hint in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content", "hint"),
    [("data", "", "needs a folder"), ("luigi.cfg", "[joganic]\nsource = 100%.csv", "percent sign twice")],
)
def test_a_wrong_file_in_the_folder_gets_no_traceback(tmp_path, name, content, hint):
    (tmp_path / name).write_text(content)
    done = luigi(tmp_path, "Ingest")
    assert done.returncode and hint in done.stderr and "Traceback" not in done.stderr


def test_a_damaged_manifest_gets_no_traceback(tmp_path):
    Ingest(data_dir=tmp_path / "data").slot().begin(resume=False).with_suffix(".json").write_text("{")
    done = luigi(tmp_path, "Ingest")
    assert done.returncode and "joganic verify" in done.stderr and "Traceback" not in done.stderr


def test_epochs_override_a_presets_steps():
    assert resolve({"preset": "paper", "epochs": 1}).training.steps == 0


def test_help_lists_the_tasks_and_settings(tmp_path):
    assert all(word in luigi(tmp_path, "--help").stdout for word in ("Ablation", "--text-tokens"))


@pytest.mark.parametrize(("words", "hint"), [("captoin", "'caption'"), ("gc --dryrun", "'--dry-run'")])
def test_a_misspelt_command_or_option(capsys, words, hint):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert f"Did you mean {hint}?" in capsys.readouterr().err


def test_init_lists_every_default_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (main(["init"]), main(["init"])) == (0, 1)
    config = configparser.ConfigParser()
    config.read_string(re.sub(r"(?m)^# (\w+ =)", r"\1", (tmp_path / "luigi.cfg").read_text()))
    assert config["joganic"].keys() == FIELDS.keys()
    assert resolve(config["joganic"]) == resolve({})


def test_forcing_an_unknown_task_is_an_error_and_an_unneeded_one_a_warning(tmp_path, caplog):
    with pytest.raises(JoganicError, match="Did you mean 'Ingest'"):
        Ingest(data_dir=tmp_path, force="Ingets")
    Ingest(data_dir=tmp_path, force="Ingest,EncodeImages")
    assert [record.args for record in caplog.records] == [("EncodeImages",)]
