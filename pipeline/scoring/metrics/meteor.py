"""METEOR 1.5, from the Java program that pycocoevalcap ships.

pycocoevalcap's own wrapper takes a 2 GB heap, depends on the locale, breaks on a newline and hides the counts.
"""

import importlib.resources
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

import numpy as np

from pipeline.scoring.metrics.base import Corpus, Tally
from pipeline.scoring.metrics.java import has_java
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)

_JAVA_OPTIONS = (
    "-Xmx512m",  # the paraphrase table fits in 384 MB, but then loads more slowly, and does not fit in 256 MB
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # its warnings would go to standard output
    "-Dfile.encoding=UTF-8",
    "-Duser.language=en",  # METEOR writes 1.0 whatever the locale, and reads by the locale's rules
    "-Duser.country=US",
    "-Duser.language.format=en",
    "-Duser.country.format=US",
)
# Indices into METEOR's line of counts. Each pair is the caption's, then the reference's.
_LENGTHS, _CHUNKS, _MATCHED = slice(0, 2), -3, slice(-2, None)
_STATISTICS_AT_ONCE = 500


class MeteorProcess:
    """Java starts on first use, and ends when `cleanup` closes."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._errors = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def count(self, caption: str, reference: str) -> list[float]:
        """Align two prepared texts. Preparation has removed any `|||`, and this removes line breaks."""
        return self._ask(" ".join(f"SCORE ||| {reference} ||| {caption}".split()) + " ", 1)[0]

    def evaluate(self, counts: np.ndarray) -> np.ndarray:
        """The score of each row of counts."""
        scores: list[float] = []
        for start in range(0, len(counts), _STATISTICS_AT_ONCE):
            rows = [" ".join(map(str, row)) for row in counts[start : start + _STATISTICS_AT_ONCE].tolist()]
            *each, _together = self._ask(" ||| ".join(["EVAL", *rows]), len(rows) + 1)
            scores += (score for (score,) in each)
        return np.array(scores)

    @cached_property
    def _java(self) -> "subprocess.Popen[bytes]":
        jar = importlib.resources.files("pycocoevalcap") / "meteor" / "meteor-1.5.jar"
        java = subprocess.Popen(
            ["java", *_JAVA_OPTIONS, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env={name: value for name, value in os.environ.items() if name != "_JAVA_OPTIONS"},  # it overrides ours
        )
        self._cleanup.callback(_end, java)
        return java

    def _ask(self, command: str, lines: int) -> list[list[float]]:
        java = self._java
        assert java.stdin and java.stdout
        with suppress(BrokenPipeError):  # a dead process shows below, as an empty answer
            java.stdin.write(f"{command}\n".encode())
            java.stdin.flush()
        return [self._numbers(java.stdout.readline()) for _ in range(lines)]

    def _numbers(self, answer: bytes) -> list[float]:
        with suppress(ValueError):
            if numbers := [float(number) for number in answer.split()]:
                return numbers
        self._errors.seek(0)
        cause = " ".join((answer + self._errors.read(300)).decode(errors="replace").split()) or "it gave no reason"
        raise JoganicError(f"METEOR's Java process failed ({cause}). Free 600 MB of memory, or pass --meteor false.")


def _end(java: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), java:  # leaving closes the pipes and waits
        java.kill()


@contextmanager
def meteor_process(wanted: bool) -> Iterator[MeteorProcess | None]:
    available = wanted and has_java()
    if wanted and not available:
        log.warning(
            "METEOR is left out, because it needs Java. Install it with `conda install -c conda-forge openjdk` or "
            "`apt install default-jre-headless`, or pass --meteor false."
        )
    with ExitStack() as cleanup:
        yield MeteorProcess(cleanup) if available else None


def measure(corpus: Corpus) -> Tally | None:
    if (process := corpus.meteor) is None:
        return None
    counts = np.array([process.count(caption, reference) for caption, reference in corpus.prepared()])
    each = process.evaluate(counts)
    # As in METEOR's own corpus score, a caption that matches completely and in order counts as zero chunks.
    counts[(counts[:, _LENGTHS] == counts[:, _MATCHED]).all(axis=1) & (counts[:, _CHUNKS] == 1), _CHUNKS] = 0
    return Tally(counts, lambda sums: {"meteor": process.evaluate(sums)}, {"meteor": (100 * each).tolist()})
