"""Makes a run of the current build from captions that were made elsewhere."""

import datetime
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.drafting.workload import Workload, write_drafts
from pipeline.metric_protocol import prepare
from pipeline.reading.clean import one_line
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.score_file import BadRecord, CaptionFile, first_filled
from pipeline.scoring.scorer import score_captions
from pipeline.settings import Settings
from warehouse.atomic import join_lease, leave_lease
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild, current_output, input_of
from warehouse.tables.history import imported_runs
from warehouse.tables.schemas import CAPTIONS, IMPORTED, RUNS, SAMPLES, SCORES, TRACES, Run, Sample, Score
from warehouse.tables.table import Table, part_keys, part_name
from warehouse.upkeep.upgrade import upgrade

_ID_COLUMNS = ("sample_id", "id", "image_id")
_IMAGE_COLUMNS = ("image", "image_path", "file_name")
_TABLES: tuple[Table[Any], ...] = (RUNS, CAPTIONS, TRACES, SCORES)  # in the order in which they are published


def _identifiers(sample_id: str, image: str, reference: str) -> set[tuple[str, str]]:
    """Return all that may show a record and a sample to be of one photo, each as its kind and its value."""
    values = {
        "id": sample_id,
        "image": image,
        "file stem": PureWindowsPath(image).stem,  # it takes both slashes; Tell names each file after the photo's id
        "reference": " ".join(prepare(reference).split()),
    }
    return {(kind, value) for kind, value in values.items() if value}


def _captions_by_sample(file: CaptionFile, samples: Iterable[Sample]) -> dict[str, str]:
    """Return the file's captions by sample id. A row's identifiers that any sample has must all point to one."""
    identifiers_of = {}
    for row in file.rows:
        cells = [first_filled(row, *columns) for columns in (_ID_COLUMNS, _IMAGE_COLUMNS, [file.reference_column])]
        identifiers_of[row.number] = _identifiers(*cells)
    wanted = set().union(*identifiers_of.values())
    samples_with = defaultdict(set)
    for sample in samples:
        for identifier in wanted & _identifiers(sample.sample_id, sample.image or "", sample.caption or ""):
            samples_with[identifier].add(sample.sample_id)
    captions: dict[str, str] = {}
    for row in file.rows:
        try:
            caption = file.caption(row)
            matches = [samples_with[identifier] for identifier in identifiers_of[row.number] & samples_with.keys()]
            if not matches:
                raise BadRecord("no sample has its id, photo or published caption")
            sample_ids = set.intersection(*matches)
            if len(sample_ids) != 1:
                raise BadRecord("its id, photo and published caption do not point to one sample")
            if sample_ids <= captions.keys():
                raise BadRecord("an earlier record is of the same sample")
            captions[sample_ids.pop()] = one_line(caption) or ""
        except BadRecord as reason:
            file.left_out[str(reason)].append(row.number)
    return captions


def _parts_of(data: DataDir, table: Table[Any], run: str) -> list[Path]:
    return [part for part in table.parts(data.tables) if part_keys(part)["run"] == run]


def imported_rows(data: DataDir, table: Table[Any], run: str) -> Iterator[Any]:
    for part in _parts_of(data, table, run):
        yield from table.read_part(part)


def remove_imported(data: DataDir, name: str, keep: Collection[str] = ()) -> None:
    """Delete an imported run's parts, but for those whose names are in `keep`."""
    if name not in imported_runs(data):
        raise JoganicError(f"No captions were imported as {name!r}. `joganic runs` lists those that were.")
    for table in reversed(_TABLES):
        for part in _parts_of(data, table, name):
            if part.stem not in keep:
                part.unlink()


def build_spacy_model(data: DataDir) -> str:
    """Return the spaCy model that labelled the current build."""
    return input_of(data, current_output(data), "LabelComponents").recipe.settings["spacy_model"]


def import_run(data: DataDir, path: Path, name: str, settings: Settings, encoding: str = "") -> list[Score]:
    """Score the file's captions, publish them in place of any earlier import of that name, and return the scores."""
    file = CaptionFile(path, encoding, (*_ID_COLUMNS, *_IMAGE_COLUMNS))
    build = CurrentBuild(data)
    captions = _captions_by_sample(file, SAMPLES.read(build.output.folder))
    file.warn_of_left_out()
    if not captions:
        raise JoganicError(
            f"No record of {path} is of a photo of the current build. Give each a `sample_id`, an `image` or a "
            "`reference` as the table `samples` has it."
        )
    upgrade(data)
    join_lease(data.lease, holder=0)  # This keeps gc from deleting what is being read.
    try:
        with TemporaryDirectory(prefix="joganic-") as scratch:
            workspace = Workspace(Path(scratch), data, settings)
            workload = Workload(data, build.output, build.ingested.folder, settings)
            rows = workload.given_captions(
                lambda sample, _: captions[sample.sample_id], is_wanted=lambda sample: sample.sample_id in captions
            )
            write_drafts(workspace.folder, name, rows)
            score_captions(workspace, workspace.folder)
            now = datetime.datetime.now(datetime.UTC)
            versions = json.dumps({"file": path.name})
            row = Run(run=name, build=None, preset=IMPORTED, created=now, settings="{}", versions=versions)
            RUNS.write(workspace.folder, [row], part_name(name))
            for table in _TABLES:
                for part in table.parts(workspace.folder):
                    table.copy(part, table.path(data.tables, part.stem))
            # The earlier import goes last, so that the run never vanishes.
            remove_imported(data, name, keep={part.stem for part in workspace.folder.glob("*/*.parquet")})
            return list(SCORES.read(workspace.folder))
    finally:
        leave_lease(holder=0)
