"""Captions that were made elsewhere become a run of the current build."""

import dataclasses
import datetime
import json
import logging
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.drafting.facts import Facts
from pipeline.drafting.workload import Workload, write_drafts
from pipeline.labels import label_captions
from pipeline.metric_protocol import prepare
from pipeline.reading.clean import one_line
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.score_file import MAX_CHARACTERS, Foreign, read_foreign
from pipeline.scoring.scorer import score_captions
from pipeline.settings import Settings
from pipeline.settings.drafting import SelectionSettings
from pipeline.settings.templates import AUTO
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.stages.lease import join_lease, leave_lease
from warehouse.stages.publish import upgrade_tables
from warehouse.tables.history import imported_runs
from warehouse.tables.parts import part_keys, part_name
from warehouse.tables.records import SPLITS
from warehouse.tables.schemas import CAPTIONS, IMPORTED, RUNS, SAMPLES, SCORES, TRACES, Run, Sample, Score

log = logging.getLogger(__name__)


def _file_stem(image: str | None) -> str | None:
    return image and posixpath.splitext(posixpath.basename(image.replace("\\", "/")))[0]


def _words(caption: str | None) -> str | None:
    return caption and " ".join(prepare(caption).split())


# What a sample and a foreign caption must agree on, the surest first. Tell names each photo's file after its id.
_CLUES: tuple[tuple[Callable[[Sample], str | None], Callable[[Foreign], str | None]], ...] = (
    (lambda sample: sample.sample_id, lambda row: row.id),
    (lambda sample: sample.image, lambda row: row.image),
    (lambda sample: _file_stem(sample.image), lambda row: _file_stem(row.image)),
    (lambda sample: _words(sample.caption), lambda row: _words(row.reference)),
)


def matched(rows: dict[str, Foreign], samples: Iterable[Sample]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each sample's caption, and for each reason the locations of the rows that are left out."""
    indexes: list[dict[str | None, set[str]]] = [defaultdict(set) for _ in _CLUES]
    wanted = [{theirs(row) for row in rows.values()} - {None, ""} for _, theirs in _CLUES]
    for sample in samples:
        for index, values, (ours, _) in zip(indexes, wanted, _CLUES, strict=True):
            if values and (value := ours(sample)) in values:
                index[value].add(sample.sample_id)
    captions, left_out = dict[str, str](), defaultdict(list)
    for location, row in rows.items():
        fits = [found for index, (_, theirs) in zip(indexes, _CLUES, strict=True) if (found := index.get(theirs(row)))]
        names = set.intersection(*fits) if fits else set()
        text = row.caption[0] if isinstance(row.caption, list) and len(row.caption) == 1 else row.caption
        if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
            left_out[f"the caption is not one text of at most {MAX_CHARACTERS:,} characters"].append(location)
        elif not fits:
            left_out["no sample has its id, photo or published caption"].append(location)
        elif len(names) != 1:
            left_out["its id, photo and published caption do not point to one sample"].append(location)
        elif (name := names.pop()) in captions:
            left_out["an earlier record is of the same sample"].append(location)
        else:
            captions[name] = one_line(text) or ""
    return captions, left_out


def _parts(data: DataDir, name: str) -> Iterator[Path]:
    tables = (SCORES, TRACES, CAPTIONS, RUNS)
    return (part for table in tables for part in table.parts(data.tables) if part_keys(part)["run"] == name)


def remove_imported(data: DataDir, name: str) -> None:
    if name not in imported_runs(data):
        raise JoganicError(f"No captions were imported as {name!r}. `joganic runs` lists those that were.")
    for part in list(_parts(data, name)):
        part.unlink()


def import_run(data: DataDir, path: Path, name: str, settings: Settings) -> list[Score]:
    """It replaces an earlier import of that name."""
    rows, build = read_foreign(path), CurrentBuild(data)
    captions, left_out = matched(rows, SAMPLES.read(build.output.folder))
    for reason, locations in left_out.items():
        log.warning("Left out %d of %d records (first: %s): %s", len(locations), len(rows), locations[0], reason)
    if not captions:
        raise JoganicError(
            f"No record of {path} is of a photo of the current build. Give each a `sample_id`, an `image` or a "
            "`reference` as the table `samples` has it."
        )
    join_lease(data.lease, 0)
    try:
        with TemporaryDirectory(prefix="joganic-") as scratch:
            folder = Path(scratch)
            workload = Workload(data, build.output, build.ingested.folder, SelectionSettings(splits=",".join(SPLITS)))
            own = [
                each._replace(request=dataclasses.replace(each.request, facts=Facts()))
                for each in workload.assignments([AUTO])
                if each.sample.sample_id in captions
            ]
            texts = [captions[each.sample.sample_id] for each in own]
            labelled = zip(own, texts, label_captions(texts, settings.labels.spacy_model), strict=True)
            write_drafts(folder, name, ((each, each.request.check(text, labels)) for each, text, labels in labelled))
            score_captions(Workspace(folder, data, settings), folder)
            now, versions = datetime.datetime.now(datetime.UTC), json.dumps({"file": path.name})
            row = Run(run=name, build=None, preset=IMPORTED, created=now, settings="{}", versions=versions)
            RUNS.write(folder, [row], part_name(name))

            upgrade_tables(data)
            former = set(_parts(data, name))
            for table in (RUNS, CAPTIONS, TRACES, SCORES):
                for part in table.parts(folder):
                    table.copy(part, target := table.path(data.tables, part.stem))
                    former.discard(target)
            for part in former:
                part.unlink()
            return list(SCORES.read(folder))
    finally:
        leave_lease(0)
