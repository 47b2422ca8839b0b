"""Which build is current, and which runs there are. It is a plain file, since links do not survive every copy."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from warehouse.atomic import locked
from warehouse.formats import MARKER, DamagedFile, Format, parsing
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.manifest import MANIFEST, OWN_MANIFEST, Build, Output, Trained, read_manifest
from warehouse.tables.parts import part_keys
from warehouse.tables.schemas import CAPTIONS

CATALOG = Format("catalog")
BUILDS, RUNS = "BuildFeatures", "TrainDecoder"  # the stages whose folders it names


class Publication(NamedTuple):
    """One time that a build became current. Times are nanoseconds since the epoch."""

    folder: str
    build: str  # its name in the tables
    source: str  # from `source_key`
    is_archive: bool  # false with `--run` or `--limit`
    began: int
    at: int


class Name(NamedTuple):
    """What a user's name for a run holds on to."""

    folder: str
    run: str
    builds: list[str]  # those on which it had rows when it was named


def source_key(ingested: Output) -> str:
    """The same for two builds that read one path in one way."""
    return digest(ingested.recipe.inputs["source"], ingested.recipe.settings)


def captioned_builds(data: DataDir, run: str) -> list[str]:
    parts = map(part_keys, CAPTIONS.parts(data.tables))
    return sorted({keys["build"] for keys in parts if keys["run"].partition("+")[0] == run})


@dataclass
class Catalog:
    current: str | None = None  # a folder's name
    builds: list[Publication] = field(default_factory=list)  # oldest first
    runs: dict[str, str] = field(default_factory=dict)  # each run's folder, the last used last
    trials: list[str] = field(default_factory=list)  # runs that only an ablation has asked for
    names: dict[str, Name] = field(default_factory=dict)

    @classmethod
    def read(cls, data: DataDir) -> "Catalog":
        if not data.catalog.exists():
            return _from_links(data)
        content = CATALOG.read(data.catalog)
        with parsing(data.catalog):
            if content.pop("checksum") != digest(content):
                raise ValueError("its checksum has changed")
            content["builds"] = [Publication(*each) for each in content["builds"]]
            content["names"] = {name: Name(*each) for name, each in content["names"].items()}
            content["runs"] = dict(content["runs"])
            return cls(**content)

    @classmethod
    @contextmanager
    def changing(cls, data: DataDir) -> Iterator["Catalog"]:
        with locked(data.stages / ".catalog.lock", "changing the catalog"):
            yield (catalog := cls.read(data))
            content = dataclasses.asdict(catalog) | {"runs": list(catalog.runs.items())}
            CATALOG.write(data.catalog, content | {"checksum": digest(content)})

    def use(self, run: str, folder: str) -> None:
        self.runs.pop(run, None)
        self.runs[run] = folder

    def newest_runs(self) -> list[str]:
        """The last used first, and the trials of an ablation after all others."""
        return sorted(self.runs, key=lambda run: run not in self.trials)[::-1]

    def replaced_at(self, build: str) -> int:
        """When a build, given by its name or its folder's, last stopped being current; else 0."""
        pairs = zip(self.builds, self.builds[1:], strict=False)
        return max((after.at for before, after in pairs if build in before[:2] and build not in after[:2]), default=0)

    def is_pinned(self, part: Path) -> bool:
        """Whether it has rows that a named run had when it was named."""
        keys = part_keys(part)
        run = keys["run"].partition("+")[0]
        return any(name.run == run and keys.get("build") in name.builds for name in self.names.values())

    def since_archive(self) -> list[Publication]:
        """The last build of the archive, if there is one, and all after it."""
        return self.builds[max((at for at, each in enumerate(self.builds) if each.is_archive), default=0) :]

    def is_unfinished(self, made: int) -> bool:
        """Whether what was made at this time may be for a build of the archive that has not become current yet."""
        return not any((each.is_archive or each.began <= made) and made <= each.at for each in self.since_archive())


def _linked(data: DataDir, stage: str, link: Path) -> Output | None:
    """The output behind a link, or behind the folder that a copy has made of the link."""
    with suppress(OSError, DamagedFile, KeyError):
        folder = link.resolve().name if link.is_symlink() else MANIFEST.read(link / OWN_MANIFEST)["folder"]
        return read_manifest(data.stages / stage / folder / OWN_MANIFEST)
    return None


def _from_links(data: DataDir) -> Catalog:
    """The first release had only links. They also bring back most of a catalog that is lost."""
    catalog, current = Catalog(), _linked(data, BUILDS, data.current)
    catalog.current = current.folder.name if current else None
    builds: list[Output[Build]] = [each for folder in data.folders(BUILDS) if (each := _linked(data, BUILDS, folder))]
    for build in sorted(builds, key=lambda each: (each == current, each.finished)):
        at, ingested = build.finished, _linked(data, "Ingest", data.stages / "Ingest" / build.details.ingested)
        with suppress(OSError, DamagedFile, KeyError):
            at = MARKER.read(data.stages / ".published")["at"] if build == current else at
        source = source_key(ingested) if ingested else ""
        catalog.builds.append(Publication(build.folder.name, build.details.build, source, False, 0, at))

    runs: dict[str, Output[Trained]] = {
        link.name: run for link in data.runs.glob("[!.]*") if (run := _linked(data, RUNS, link))
    }
    if not runs:  # any of them may have had a name, so each gets one
        found = [each for folder in data.folders(RUNS) if (each := _linked(data, RUNS, folder))]
        runs = {f"recovered-{number}": run for number, run in enumerate(found, 1)}
        runs |= {run.details.run: run for run in sorted(found, key=lambda run: run.finished)}
    for name, run in sorted(runs.items(), key=lambda pair: pair[1].finished):
        if name == run.details.run:
            catalog.use(name, run.folder.name)
        else:
            catalog.names[name] = Name(run.folder.name, run.details.run, captioned_builds(data, run.details.run))
    catalog.trials = [name for name in catalog.runs if (data.runs / f".{name}.trial").exists()]
    return catalog
