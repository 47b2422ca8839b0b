"""Versioned formats of stored files. Each kind of file has its own version, so changing one leaves the others alone."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest

Migration = Callable[[dict[str, Any]], dict[str, Any]]  # It takes a JSON file's content, or one row of a table.


class DamagedFile(JoganicError):
    """A file of ours that is not as it was written."""

    def __init__(self, path: Path, evidence: object) -> None:
        super().__init__(path, str(evidence))
        self.path = path
        self.evidence = str(evidence)

    def __str__(self) -> str:
        return f"{self.path} is damaged ({self.evidence}). Run `joganic verify`, or restore it, and try again."


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Report an error in taking a file's content apart as damage to that file."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, NotImplementedError, OSError) as error:
        if getattr(error, "errno", None):  # The system's errors have a number. Arrow's, for bad content, have none.
            raise
        first_line = str(error).partition("\n")[0]
        raise DamagedFile(path, f"{type(error).__name__}: {first_line[:120]}") from error


@dataclass(frozen=True)
class Format:
    """A kind of file. `migrations` maps each older version to the function that turns it into the next.

    A JSON file of a `sealed` kind holds a digest of its own content, which shows any change to it.
    """

    name: str
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    sealed: bool = False

    @property
    def version(self) -> int:
        return max(self.migrations, default=0) + 1

    def migrations_from(self, version: object, path: Path) -> list[Migration]:
        """Return the functions that bring a file of this `version` up to date, in order."""
        number = int(str(version)) if str(version).isdecimal() else 0
        oldest = min(self.migrations, default=1)
        problem = f"{path} is a {self.name} of format version {version}"
        if number > self.version:
            raise JoganicError(f"{problem}, and this release reads up to version {self.version}. Upgrade joganic.")
        if number < oldest:
            raise JoganicError(
                f"{problem}, which is older than any that this release reads (version {oldest} on). "
                "Make it again, in a new --data-dir if it is part of one."
            )
        return [self.migrations[older] for older in range(number, self.version)]

    def read(self, path: Path) -> dict[str, Any]:
        """Return a JSON file's content in the latest version. The file itself is not changed."""
        with parsing(path):
            content: dict[str, Any] = json.loads(path.read_text())
            needs_seal = "seal" in content or (self.sealed and content["format"] == self.version)
            if needs_seal and content.pop("seal") != digest(content):
                raise DamagedFile(path, "its checksum has changed")
            for migrate in self.migrations_from(content.pop("format"), path):
                content = migrate(content)
        return content

    def write(self, path: Path, content: dict[str, Any]) -> None:
        # The seal must be that of the content as it will be read, with lists for tuples and text for other types.
        stored = json.loads(json.dumps({"format": self.version, **content}, default=str))
        if self.sealed:
            stored["seal"] = digest(stored)
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(stored, indent=1))


MARKER = Format("marker")  # A small file that notes one fact, such as when a store was last forced.
