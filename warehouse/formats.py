"""Versions of the stored formats. Each kind of file has its own, so changing one leaves the others as they are."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warehouse.atomic import replacing
from warehouse.errors import JoganicError

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]  # of a JSON file's content, or of one row of a table


class DamagedFile(JoganicError):
    """A file of ours that is not as it was written."""

    def __init__(self, path: Path, evidence: object) -> None:
        super().__init__(path, str(evidence))

    @property
    def path(self) -> Path:
        return Path(self.args[0])

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged ({self.args[1]}). Run `joganic verify`, or restore it, and try again."


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its content is taken apart."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, NotImplementedError, OSError) as error:
        if getattr(error, "errno", None):  # Arrow reports bad content as an OSError with no number
            raise
        raise DamagedFile(path, f"{type(error).__name__}: {str(error).partition(chr(10))[0][:120]}") from error


@dataclass(frozen=True)
class Format:
    """A kind of file. `upgrades` maps each older version to the function that turns it into the next."""

    name: str
    upgrades: Mapping[int, Upgrade] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return max(self.upgrades, default=0) + 1

    def upgrades_from(self, version: object, path: Path) -> list[Upgrade]:
        """The functions that bring the file at `path` up to date, in order."""
        number, oldest = int(str(version)) if str(version).isdecimal() else 0, min(self.upgrades, default=1)
        found = f"{path} is a {self.name} of format version {version}"
        if number > self.version:
            raise JoganicError(f"{found}, and this release reads up to version {self.version}. Upgrade joganic.")
        if number < oldest:
            raise JoganicError(
                f"{found}, which is older than any that this release reads (version {oldest} on). "
                "Make it again, in a new --data-dir if it is part of one."
            )
        return [self.upgrades[each] for each in range(number, self.version)]

    def read(self, path: Path) -> dict[str, Any]:
        """A JSON file's content in the current version. The file itself is not changed."""
        with parsing(path):
            content: dict[str, Any] = json.loads(path.read_text())
            for upgrade in self.upgrades_from(content.pop("format"), path):
                content = upgrade(content)
        return content

    def write(self, path: Path, content: dict[str, Any]) -> None:
        with replacing(path) as temporary:
            temporary.write_text(json.dumps({"format": self.version, **content}, indent=1, default=str))


MARKER = Format("marker")  # a small file that notes one fact, such as when a store was last forced
