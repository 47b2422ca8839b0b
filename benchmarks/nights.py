"""Play seeded random nights on one data directory, and compare it after each with a build from nothing.

    python -m benchmarks.nights --nights 60
    python -m benchmarks.nights --nights 30 --growth records.jsonl   # only 1% edits and gc, to compare sizes

Half of the photos come from a web server on this machine, whose links can die.
"""

import argparse
import dataclasses
import json
import logging
import os
import random
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.kill_builds import OPTIONS, build_in_a_process
from pipeline.settings.presets import PRESETS
from tests.building import Desk, stories
from tests.remains import probes, remains
from tests.servers import Server, reply, serve
from warehouse.catalog import Catalog
from warehouse.formats import DamagedFile
from warehouse.hashing import digest, digest_bytes, digest_file
from warehouse.items.photos import is_receipt
from warehouse.items.shards import close_shards
from warehouse.layout import PHOTOS, PREDICTOR, DataDir
from warehouse.tables.schemas import BUILD_TABLES, CAPTIONS, SCORES
from warehouse.trained.names import find_run

Records = list[dict[str, Any]]
EVENTS = (
    *("edit", "add", "remove", "revert", "cut", "kill", "copy", "damage", "gc", "forget", "name"),
    *("flip_a_photo", "links_die", "second_source", "second_preset", "omit_source"),
)
NIGHTLY = OPTIONS | {"allow_private_hosts": True}
# This is the preset `base` made minute, with a text encoder that differs from the nightly one.
SECOND_PRESET = NIGHTLY | PRESETS["tiny"] | {"preset": "base", "text_layers": "all"}


def _comparable_rows(desk: Desk, run: str) -> dict[str, set[Any]]:
    """Return the rows of the current build and of this run, without the names that depend on a directory's history."""
    build = Catalog.read(desk.data).builds[-1].build
    tables: dict[str, set[Any]] = {}
    for table in (*BUILD_TABLES, CAPTIONS, SCORES):
        tables[table.name] = set()
        for row in map(dataclasses.asdict, table.read(desk.data.tables)):
            trained_run = row.get("run", run).partition("+")[0]
            is_another_decoder = trained_run != run and trained_run.startswith("tiny")
            if row.pop("build", build) == build and not is_another_decoder:
                values = (round(value, 1) if isinstance(value, float) else value for value in row.values())
                tables[table.name].add(tuple(values))
    return tables


def stored_photos(data: DataDir) -> dict[str, str]:
    """Return a digest of each stored photo, by its key."""
    items = {key.decode(): store[key.decode()] for store in data.stores(PHOTOS) for key in store.all_keys}
    return {key: digest_bytes(item) for key, item in items.items() if not is_receipt(item)}


class Nights:
    """Each event changes the source or the directory. `play` follows it with the nightly build and the checks."""

    def __init__(self, folder: Path, seed: int, server: Server) -> None:
        self.desk = Desk(folder).furnish()
        self.chance = random.Random(seed)
        self.server = server
        self.all_routes: dict[str, Any] = {}
        self.history = [self._half_on_the_web(self.desk.records())]  # These are the versions of the source so far.
        self.unused = self._half_on_the_web(stories(40, 7))
        self.other_source = self.desk.source.with_name("other.jsonl")
        self.other_source.write_text("".join(json.dumps(self.unused.pop()) + "\n" for _ in range(6)))
        self.other_builds: list[dict[str, Any]] = []  # These are the options of the builds beside the nightly one.
        self.named: dict[str, str] = {}  # Each named run's folder, with a digest of its weights.
        self.photos: dict[str, str] = {}  # Every photo that was stored whole, and must still be there.
        self.may_lose = 0  # Tonight's damage may cost this many photos.
        self.is_damaged = False
        self.desk.write(self.history[-1])
        self.desk.build(**NIGHTLY)
        self._check_photos()
        self.name()

    def _half_on_the_web(self, records: Records) -> Records:
        for record in records[::2]:
            path = f"/{record['image']}"
            self.all_routes[path] = reply((self.desk.source.parent / record["image"]).read_bytes())
            self.server.routes[path] = self.all_routes[path]
            record["image"] = self.server.url(path)
        return records

    def _write(self, records: Records) -> None:
        self.history.append(records)
        self.desk.write(records)

    def _spare_article(self) -> str | None:
        """Return an article that can go without emptying its split or making a collapse."""
        splits = {row["article_id"]: row["split"] for row in self.history[-1]}
        spare = [article for article, split in splits.items() if list(splits.values()).count(split) > 1]
        return self.chance.choice(spare) if len(splits) > 5 else None

    def edit(self) -> None:
        records = list(self.history[-1])
        column = self.chance.choice(["caption", "article", "headline"])
        number = self.chance.randrange(len(records))
        records[number] = records[number] | {column: f"{records[number][column]} Update {self.chance.randrange(99)}."}
        self._write(records)

    def add(self) -> None:
        self._write(self.history[-1] + self.unused[:2])
        del self.unused[:2]

    def remove(self) -> None:
        article = self._spare_article()
        self._write([row for row in self.history[-1] if row["article_id"] != article])

    def revert(self) -> None:
        self._write(self.history[-2:][0])

    def cut(self) -> None:
        before = self.desk.samples()
        content = self.desk.source.read_bytes()
        self.desk.source.write_bytes(content[: self.chance.randrange(len(content) // 2)])
        assert self.desk.failure(**NIGHTLY) and self.desk.samples() == before
        self.gc()
        self.desk.source.write_bytes(content)

    def kill(self) -> None:
        self.add()
        stages = ["Ingest", "DownloadImages", "BuildFeatures", "TrainDecoder", "GenerateCaptions", "ScoreCaptions"]
        build_in_a_process(self.desk, self.chance.choice(stages), self.chance.uniform(0, 0.1), signal.SIGKILL, NIGHTLY)
        if self.chance.random() < 0.5:
            self.gc()

    def copy(self) -> None:
        original = self.desk.data.root
        self.desk.data = DataDir(Path(tempfile.mkdtemp(dir=self.desk.folder)) / "data")
        copy_directory(original, self.desk.data.root, self.chance.choice(["keep", "follow", "drop"]))
        shutil.rmtree(original)
        assert self.desk.build(**NIGHTLY) == {}

    def damage(self) -> None:
        """Cut, flip or delete any file but those that cannot come back: a named run, its predictor, and photos."""
        photo_shards = {shard for store in self.desk.data.stores(PHOTOS) for shard in store.shards()}
        files = [path for path in sorted(self.desk.data.root.rglob("*")) if path.is_file() and path.stat().st_size]
        files = [path for path in files if path not in photo_shards and {PREDICTOR, *self.named}.isdisjoint(path.parts)]
        harm(self.chance.choice(files), self.chance.choice(["cut", "flip", "delete"]))
        self._after_damage()

    def flip_a_photo(self) -> None:
        """Flip any one bit of a shard of photos."""
        (store,) = self.desk.data.stores(PHOTOS)
        shards = store.shards()
        (shard,) = self.chance.choices(shards, [shard.stat().st_size for shard in shards])
        harm(shard, "flip", self.chance.randrange(8 * shard.stat().st_size))
        self.may_lose = 1
        self._after_damage()

    def _after_damage(self) -> None:
        self.is_damaged = True
        if self.chance.random() < 0.5:
            self.desk.command("gc")

    def links_die(self) -> None:
        stored = [path for path in self.server.routes if digest(self.server.url(path)) in self.photos]
        for path in self.chance.sample(stored, min(2, len(stored))):
            del self.server.routes[path]
        self.desk.build("BuildFeatures", **NIGHTLY, force="DownloadImages")
        self.gc()

    def _build_beside(self, options: dict[str, Any]) -> None:
        """Make another build current. The nightly build and gc must then cost neither of them a feature."""
        if options not in self.other_builds:
            self.other_builds.append(options)
        self.desk.build("BuildFeatures", **options)
        self.gc()
        assert self.desk.build("BuildFeatures", **NIGHTLY) == {}
        self.gc()
        assert self.desk.build("BuildFeatures", **options) == {}

    def second_source(self) -> None:
        self._build_beside(NIGHTLY | {"source": self.other_source})

    def second_preset(self) -> None:
        self._build_beside(SECOND_PRESET)

    def omit_source(self) -> None:
        before = self.desk.samples()
        assert "No --source" in self.desk.failure(**NIGHTLY, source="") and self.desk.samples() == before
        self.gc()

    def gc(self) -> None:
        flags = ["--newest", self.chance.randrange(3), "--grace", self.chance.choice([0, 24])]
        assert self.desk.command("gc", *flags) == 0

    def forget(self) -> None:
        """Take an article down. It stays in the source for one more build."""
        article = self._spare_article()
        if article is None:
            return
        pieces = probes(self.desk, article)
        for sample in self.desk.samples().values():
            if sample.article_id == article:
                del self.photos[sample.download_key]
        assert pieces and self.desk.command("forget", article) == 0
        assert remains(self.desk.data, pieces) == set()
        self.desk.build("BuildFeatures", **NIGHTLY)
        assert remains(self.desk.data, pieces) == set()
        self.history = [[row for row in records if row["article_id"] != article] for records in self.history]
        self.desk.write(self.history[-1])

    def name(self) -> None:
        run = find_run(self.desk.data, "")
        assert self.desk.command("name", run.name, f"kept{len(self.history)}") == 0
        weights = self.named | {run.path.name: digest_file(run.weights)}
        self.named = {named.folder: weights[named.folder] for named in Catalog.read(self.desk.data).names.values()}

    def play(self, event: str) -> None:
        getattr(self, event)()
        message = self.desk.failure(**NIGHTLY)
        if self.is_damaged:
            if not message:
                with suppress(DamagedFile):  # A reader is told, so this is no silent fault.
                    self._compare_with_clean_build()
            self.desk.command("verify")
            self._check_photos()
            for options in self.other_builds:
                self.desk.build("BuildFeatures", **options)
            message = self.desk.failure(**NIGHTLY)
            self.is_damaged = False
        assert message is None, message
        self._check_photos()
        self._compare_with_clean_build()
        assert self.desk.command("verify", "--dry-run") == 0
        runs = [find_run(self.desk.data, name) for name in Catalog.read(self.desk.data).names]
        assert {run.path.name: digest_file(run.weights) for run in runs} == self.named

    def _check_photos(self) -> None:
        stored = stored_photos(self.desk.data)
        lost = self.photos.items() - stored.items()
        assert len(lost) <= self.may_lose, f"{len(lost)} stored photos are lost"
        self.photos = stored
        self.may_lose = 0

    def _compare_with_clean_build(self) -> None:
        """The clean build drafts with the same run, and is served the photos of dead links that are stored."""
        run = find_run(self.desk.data, "")
        assert run.name == self.desk.task("TrainDecoder", **NIGHTLY).result.details.run
        clean = Desk(self.desk.folder)
        clean.data = DataDir(self.desk.folder / "clean")
        close_shards()
        shutil.rmtree(clean.data.root, ignore_errors=True)
        alive = self.server.routes
        revived = {
            path: route for path, route in self.all_routes.items() if digest(self.server.url(path)) in self.photos
        }
        self.server.routes = alive | revived
        clean.build(run=str(run.path), candidates=NIGHTLY["candidates"], allow_private_hosts=True)
        self.server.routes = alive
        ours = _comparable_rows(self.desk, run.name)
        theirs = _comparable_rows(clean, run.name)
        assert ours == theirs, {name: ours[name] ^ theirs[name] for name in ours}


def copy_directory(old: Path, new: Path, links: str) -> None:
    """Copy with new times and modes. Links are kept as by `cp -r`, followed as by zip, or dropped as by `rsync -r`."""
    close_shards()
    shutil.copytree(old, new, symlinks=links != "follow", copy_function=shutil.copyfile)
    if links == "drop":
        for link in [path for path in new.rglob("*") if path.is_symlink()]:
            link.unlink()


def harm(path: Path, how: str, bit: int | None = None) -> None:
    """`cut` a file in half, `delete` it, or `flip` one of its bits, by default in the middle."""
    close_shards()
    content = bytearray(path.read_bytes())
    path.unlink()
    if how == "flip":
        byte, shift = (len(content) // 2, 0) if bit is None else divmod(bit, 8)
        content[byte] ^= 1 << shift
        path.write_bytes(content)
    elif how == "cut":
        path.write_bytes(content[: len(content) // 2])


def played(folder: Path, events: Sequence[str], seed: int) -> Iterator[str]:
    with serve() as server:
        nights = Nights(folder, seed, server)
        for event in events:
            nights.play(event)
            yield event


def growth(folder: Path, source: Path, count: int, seed: int) -> float:
    """Return the directory's size after `count` nights, divided by that of one build with as many runs."""
    desk = Desk(folder).furnish()
    chance = random.Random(seed)
    options = {"images": source.parent, "steps": 4}
    records = [json.loads(line) for line in source.read_text(encoding="utf-8").splitlines()]
    for night in range(count + 1):
        for row in chance.sample(records, round(len(records) / 100)):
            row[chance.choice(["caption", "article"])] += f" Corrected on night {night}."
        desk.write(records)
        desk.build("Report", **options)
        assert desk.command("gc") == 0
    clean = Desk(folder)
    clean.data = DataDir(folder / "clean")
    clean.build("Report", **options)
    for other_seed in range(1, len(Catalog.read(desk.data).runs)):
        clean.build("TrainDecoder", seed=other_seed, **options)
    return _size(desk.data) / _size(clean.data)


def _size(data: DataDir) -> int:
    return sum(path.lstat().st_size for path in data.root.rglob("*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--growth", type=Path, metavar="SOURCE")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.growth:
            ratio = growth(Path(scratch), arguments.growth.resolve(), arguments.nights, arguments.seed)
            print(f"After {arguments.nights} nights it is {ratio:.2f} times the size of a clean build")
            return
        # Every event comes about equally often.
        events = [EVENTS[night % len(EVENTS)] for night in range(arguments.nights)]
        random.Random(arguments.seed).shuffle(events)
        for night, event in enumerate(played(Path(scratch), events, arguments.seed), 1):
            print(f"Night {night}, {event}: as a clean build, with every photo", flush=True)


if __name__ == "__main__":
    main()
