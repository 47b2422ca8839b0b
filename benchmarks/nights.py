"""Play seeded random nights on one data directory, and compare it after each with a build from nothing.

python -m benchmarks.nights --nights 60
python -m benchmarks.nights --nights 30 --growth records.jsonl   # only 1% edits and gc, to compare sizes
"""

import argparse
import dataclasses
import json
import logging
import random
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.kill_builds import OPTIONS, build_in_a_process
from tests.building import Desk, stories
from tests.remains import probes, remains
from warehouse.catalog import Catalog
from warehouse.formats import DamagedFile
from warehouse.hashing import digest_file
from warehouse.items.shards import close_shards
from warehouse.layout import PREDICTOR, DataDir
from warehouse.tables.schemas import BUILD_TABLES, CAPTIONS, SCORES
from warehouse.trained.names import find_run

EVENTS = ("edit", "add", "remove", "revert", "cut", "kill", "copy", "damage", "gc", "forget", "name")


def _tables(desk: Desk, run: str) -> dict[str, set[Any]]:
    """The current build's rows, less the names that depend on a directory's history."""
    build = Catalog.read(desk.data).builds[-1].build

    def is_wanted(row: Any) -> bool:
        name = getattr(row, "run", run).partition("+")[0]
        return getattr(row, "build", build) == build and (name == run or not name.startswith("tiny"))

    def plain(row: Any) -> tuple[Any, ...]:
        values = (value for name, value in dataclasses.asdict(row).items() if name != "build")
        return tuple(round(value, 1) if isinstance(value, float) else value for value in values)

    tables = (*BUILD_TABLES, CAPTIONS, SCORES)
    return {table.name: set(map(plain, filter(is_wanted, table.read(desk.data.tables)))) for table in tables}


class Nights:
    """Each event changes the source or the directory. The model is the source, and the runs that were named."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.desk, self.chance = Desk(folder).furnish(), random.Random(seed)
        self.history, self.unused = [self.desk.records()], stories(40, 7)
        self.named: dict[str, str] = {}  # each run's folder, with a digest of its weights
        self.is_damaged = False
        self.desk.build(**OPTIONS)
        self.name()

    def _write(self, records: list[dict[str, Any]]) -> None:
        self.history.append(records)
        self.desk.write(records)

    def _spare(self) -> str | None:
        """An article that can go without emptying its split, or making a collapse."""
        splits = {row["article_id"]: row["split"] for row in self.history[-1]}
        spare = [name for name, split in splits.items() if list(splits.values()).count(split) > 1]
        return self.chance.choice(spare) if len(splits) > 5 else None

    def edit(self) -> None:
        records, column = [*self.history[-1]], self.chance.choice(["caption", "article", "headline"])
        row = records[at := self.chance.randrange(len(records))]
        records[at] = row | {column: f"{row[column]} Update {self.chance.randrange(99)}."}
        self._write(records)

    def add(self) -> None:
        new, self.unused = self.unused[:2], self.unused[2:]
        self._write(self.history[-1] + new)

    def remove(self) -> None:
        article = self._spare()
        self._write([row for row in self.history[-1] if row["article_id"] != article])

    def revert(self) -> None:
        self._write(self.history[-2:][0])

    def cut(self) -> None:
        before, content = self.desk.samples(), self.desk.source.read_bytes()
        self.desk.source.write_bytes(content[: self.chance.randrange(len(content) // 2)])
        assert self.desk.failure(**OPTIONS) and self.desk.samples() == before
        self.gc()
        self.desk.source.write_bytes(content)

    def kill(self) -> None:
        self.edit()
        stage = self.chance.choice(["Ingest", "BuildFeatures", "TrainDecoder", "GenerateCaptions", "ScoreCaptions"])
        build_in_a_process(self.desk, stage, self.chance.uniform(0, 0.1), signal.SIGKILL)
        if self.chance.random() < 0.5:
            self.gc()

    def copy(self) -> None:
        old, how = self.desk.data.root, self.chance.choice(["keep", "follow", "drop"])
        self.desk.data = DataDir(Path(tempfile.mkdtemp(dir=self.desk.folder)) / "data")
        copy_directory(old, self.desk.data.root, how)
        shutil.rmtree(old)
        assert self.desk.build(**OPTIONS) == {}

    def damage(self) -> None:
        """Of any file that can be made again: a named run and its predictor cannot."""
        files = (path for path in sorted(self.desk.data.root.rglob("*")) if path.is_file() and path.stat().st_size)
        path = self.chance.choice([path for path in files if {PREDICTOR, *self.named}.isdisjoint(path.parts)])
        harm(path, self.chance.choice(["cut", "flip", "delete"]))
        self.is_damaged = True
        if self.chance.random() < 0.5:
            self.desk.command("gc")

    def gc(self) -> None:
        assert (
            self.desk.command("gc", "--newest", self.chance.randrange(3), "--grace", self.chance.choice([0, 24])) == 0
        )

    def forget(self) -> None:
        if article := self._spare():
            pieces = probes(self.desk, article)
            self.history = [[row for row in records if row["article_id"] != article] for records in self.history]
            self.desk.write(self.history[-1])
            assert pieces and self.desk.command("forget", article) == 0
            assert remains(self.desk.data, pieces) == set()

    def name(self) -> None:
        run = find_run(self.desk.data, "")
        assert self.desk.command("name", run.name, f"kept{len(self.history)}") == 0
        names = Catalog.read(self.desk.data).names.values()
        known = self.named | {run.path.name: digest_file(run.weights)}
        self.named = {each.folder: known[each.folder] for each in names}

    def play(self, event: str) -> None:
        """The event, then the nightly build, then the checks."""
        getattr(self, event)()
        desk, message = self.desk, self.desk.failure(**OPTIONS)
        if self.is_damaged:
            if not message:
                with suppress(DamagedFile):  # a reader is told, which is no silent fault
                    self._compare()
            desk.command("verify")
            message, self.is_damaged = desk.failure(**OPTIONS), False
        assert message is None, message
        self._compare()
        assert desk.command("verify", "--dry-run") == 0
        names = Catalog.read(desk.data).names
        runs = (find_run(desk.data, name) for name in names)
        assert {run.path.name: digest_file(run.weights) for run in runs} == self.named

    def _compare(self) -> None:
        """The build from nothing drafts with the same run, since cached features differ in their last bit."""
        run, clean = find_run(self.desk.data, ""), Desk(self.desk.folder)
        assert run.name == self.desk.task("TrainDecoder", **OPTIONS).result.details.run
        clean.data = DataDir(self.desk.folder / "clean")
        close_shards()
        shutil.rmtree(clean.data.root, ignore_errors=True)
        clean.build(run=str(run.path), candidates=OPTIONS["candidates"])
        ours, theirs = _tables(self.desk, run.name), _tables(clean, run.name)
        assert ours == theirs, {name: ours[name] ^ theirs[name] for name in ours}


def copy_directory(old: Path, new: Path, links: str) -> None:
    """With new times and modes. Links are kept as by `cp -r`, followed as by zip, or dropped as by `rsync -r`."""
    close_shards()
    shutil.copytree(old, new, symlinks=links != "follow", copy_function=shutil.copyfile)
    for path in [path for path in new.rglob("*") if path.is_symlink() and links == "drop"]:
        path.unlink()


def harm(path: Path, how: str) -> None:
    close_shards()
    content = bytearray(path.read_bytes())
    path.unlink()
    if how == "flip":
        content[len(content) // 2] ^= 1
    if how != "delete":
        path.write_bytes(content[: len(content) // 2] if how == "cut" else content)


def played(folder: Path, events: Sequence[str], seed: int) -> Iterator[str]:
    nights = Nights(folder, seed)
    for event in events:
        nights.play(event)
        yield event


def growth(folder: Path, source: Path, count: int, seed: int) -> float:
    """The directory's size after `count` nights, over that of one build with as many runs."""
    desk, clean, chance = Desk(folder).furnish(), Desk(folder), random.Random(seed)
    clean.data, options = DataDir(folder / "clean"), {"images": source.parent, "steps": 4}
    records = [json.loads(line) for line in source.read_text(encoding="utf-8").splitlines()]
    for night in range(count + 1):
        for row in chance.sample(records, round(len(records) / 100)):
            row[chance.choice(["caption", "article"])] += f" Corrected on night {night}."
        desk.write(records)
        desk.build("Report", **options)
        assert desk.command("gc") == 0
    clean.build("Report", **options)
    for other in range(1, len(Catalog.read(desk.data).runs)):
        clean.build("TrainDecoder", seed=other, **options)
    ours, theirs = (sum(path.lstat().st_size for path in each.data.root.rglob("*")) for each in (desk, clean))
    return ours / theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--growth", type=Path, metavar="SOURCE")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.growth:
            ratio = growth(Path(scratch), arguments.growth.resolve(), arguments.nights, arguments.seed)
            print(f"After {arguments.nights} nights it is {ratio:.2f} times the size of a clean build")
            return
        events = random.Random(arguments.seed).choices(EVENTS, k=arguments.nights)
        for night, event in enumerate(played(Path(scratch), events, arguments.seed), 1):
            print(f"Night {night}, {event}: as a clean build", flush=True)


if __name__ == "__main__":
    main()
