"""Runs METEOR 1.5, the Java program that pycocoevalcap ships.

pycocoevalcap's own wrapper takes a 2 GB heap, depends on the locale, breaks on a newline and hides the counts.
"""

import importlib.resources
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
from more_itertools import chunked

from pipeline.scoring.bootstrap import Tally
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)

_JAVA_OPTIONS = (
    "-Xmx512m",  # the paraphrase table fits in 384 MB, but then loads more slowly, and does not fit in 256 MB
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # its warnings would go to standard output
    "-Dfile.encoding=UTF-8",
    "-Duser.language=en",  # METEOR writes 1.0 whatever the locale, but reads numbers by the locale's rules
    "-Duser.country=US",
    "-Duser.language.format=en",
    "-Duser.country.format=US",
)
_ROWS_AT_ONCE = 500


def has_java() -> bool:
    """Return whether Java runs. To find `java` is not enough: macOS has one that only offers to install Java."""
    try:
        return subprocess.run(["java", "-Xmx32m", "-version"], capture_output=True).returncode == 0
    except OSError:
        return False


class MeteorProcess:
    """A running METEOR, which answers each line of its input with lines of numbers."""

    def __init__(self, java: "subprocess.Popen[bytes]", errors: IO[bytes]) -> None:
        self._java = java
        self._errors = errors

    def tally(self, prepared: Sequence[tuple[str, str]]) -> Tally:
        """Align each caption with its reference. Preparing them has removed any `|||`, which separates fields."""
        rows = []
        for caption, reference in prepared:
            one_line = " ".join(f"SCORE ||| {reference} ||| {caption}".split())
            rows += self._ask(f"{one_line} ", lines=1)  # without the space, an empty caption would be no field
        counts = np.array(rows)
        columns: dict[str, Sequence[float]] = {"meteor": (100 * self._scores(counts)["meteor"]).tolist()}
        # A row begins with the two texts' lengths, and ends with the number of chunks and the words matched in each.
        # As in METEOR's own corpus score, a caption that matches completely and in order counts as no chunk.
        is_all_matched = (counts[:, :2] == counts[:, -2:]).all(axis=1)
        chunks = counts[:, -3]  # This is a view, so the next line changes `counts`.
        chunks[is_all_matched & (chunks == 1)] = 0
        return Tally(counts, self._scores, columns)

    def _scores(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        scores = []
        for chunk in chunked(counts.tolist(), _ROWS_AT_ONCE):
            fields = [" ".join(map(str, row)) for row in chunk]
            answers = self._ask(" ||| ".join(["EVAL", *fields]), lines=len(chunk) + 1)
            scores += [score for (score,) in answers[:-1]]  # the last line scores all the rows together
        return {"meteor": np.array(scores)}

    def _ask(self, command: str, lines: int) -> list[list[float]]:
        assert self._java.stdin and self._java.stdout
        with suppress(BrokenPipeError):  # a dead process shows below, as an empty answer
            self._java.stdin.write(f"{command}\n".encode())
            self._java.stdin.flush()
        return [self._numbers(self._java.stdout.readline()) for _ in range(lines)]

    def _numbers(self, answer: bytes) -> list[float]:
        """Return the numbers on a line that METEOR printed. Any other line means that it has failed."""
        if answer.strip():
            with suppress(ValueError):
                return [float(number) for number in answer.split()]
        self._errors.seek(0)
        complaint = (answer + self._errors.read(300)).decode(errors="replace")
        cause = " ".join(complaint.split()) or "it gave no reason"
        raise JoganicError(f"METEOR's Java process failed ({cause}). Free 600 MB of memory, or pass --meteor false.")


@contextmanager
def meteor_process(wanted: bool) -> Iterator[MeteorProcess | None]:
    """Start METEOR, and end it on leaving. Yield None if it is not wanted or cannot run."""
    if not (wanted and has_java()):
        if wanted:
            log.warning(
                "METEOR is left out, because it needs Java. Install it with `conda install -c conda-forge openjdk` or "
                "`apt install default-jre-headless`, or pass --meteor false."
            )
        yield None
        return
    jar = importlib.resources.files("pycocoevalcap") / "meteor" / "meteor-1.5.jar"
    command = ["java", *_JAVA_OPTIONS, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
    environment = {name: value for name, value in os.environ.items() if name != "_JAVA_OPTIONS"}  # it overrides ours
    with tempfile.TemporaryFile() as errors:
        java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment)
        try:
            yield MeteorProcess(java, errors)
        finally:
            with suppress(BrokenPipeError), java:  # leaving the block closes the pipes and waits for the process
                java.kill()
