import logging
import subprocess

import pytest
from pycocoevalcap.meteor.meteor import Meteor

from pipeline.metric_protocol import prepare
from pipeline.scoring.meteor import has_java
from pipeline.scoring.scorer import score_captions
from pipeline.settings.drafting import ScoringSettings
from tests.pipeline.scoring.drafts import PAIRS, drafts, workspace
from warehouse.errors import JoganicError
from warehouse.tables.schemas import CAPTIONS, SCORES


@pytest.fixture
def started(monkeypatch):
    """Every METEOR process that gets started."""
    processes = []

    class Recorded(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if "-stdio" in command:
                processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return processes


def score(folder):
    score_captions(workspace(folder / "out", ScoringSettings(resamples=600)), folder)
    return {(score.run, score.metric): score for score in SCORES.read(folder / "out")}


def install_java(folder, monkeypatch, script):
    (folder / "java").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.skipif(not has_java(), reason="METEOR needs Java")
def test_meteor_equals_pycocoevalcap_whatever_the_locale_and_line_breaks(tmp_path, monkeypatch, started, capfd):
    pairs = [*PAIRS, ("", ""), ("Über Köln", "über köln")]
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Dfile.encoding=UTF-8 -Duser.language=en -Duser.country=US")
    theirs = Meteor()  # loads while ours does
    for name in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(name, "-Duser.language=de -Duser.country=DE -Dfile.encoding=US-ASCII")
    awkward = [(ours.replace(" ", " |||\n"), reference.replace(" ", "\r\n||| ")) for ours, reference in pairs]
    CAPTIONS.write(tmp_path, drafts(pairs, run="plain"), "plain")
    CAPTIONS.write(tmp_path, drafts(awkward, run="awkward"), "awkward")

    scores = score(tmp_path)

    captions, references = ({n: [prepare(text)] for n, text in enumerate(texts)} for texts in zip(*pairs, strict=True))
    together, each = theirs.compute_score(references, captions)
    for run in ("plain", "awkward"):
        meteor = scores[run, "meteor"]
        assert meteor.value == pytest.approx(100 * together, abs=1e-9)
        assert 0 < meteor.low < meteor.value < meteor.high <= 100
        rows = [row for row in CAPTIONS.read(tmp_path / "out") if row.run == run]
        assert [row.meteor for row in rows] == pytest.approx([100 * value for value in each])
    _, ours = started
    assert ours.returncode is not None
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("placeholder", [False, True])
def test_without_java_the_rest_stand(tmp_path, monkeypatch, caplog, placeholder):
    CAPTIONS.write(tmp_path, drafts())
    monkeypatch.setenv("PATH", str(tmp_path))
    if placeholder:
        install_java(tmp_path, monkeypatch, "exit 1")
    with caplog.at_level(logging.WARNING):
        scores = score(tmp_path)
    assert ("ours", "meteor") not in scores
    assert scores["ours", "cider"].value > 0
    assert "openjdk" in caplog.text


@pytest.mark.parametrize(
    ("failure", "cause"),
    [("echo OutOfMemoryError >&2; exit 1", "OutOfMemoryError"), ("while read a; do echo Oops; done", "Oops")],
)
def test_a_failing_java_is_explained_and_ended(tmp_path, monkeypatch, started, failure, cause):
    CAPTIONS.write(tmp_path, drafts())
    install_java(tmp_path, monkeypatch, f'case "$*" in *-version) exit 0;; esac; {failure}')
    with pytest.raises(JoganicError, match=f"{cause}.*--meteor false"):
        score(tmp_path)
    assert [process.returncode is not None for process in started] == [True]
