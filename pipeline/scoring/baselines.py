"""Writes each baseline's captions as a run, and scores them."""

import dataclasses
import datetime
import json
from collections.abc import Iterator

from more_itertools import chunked

from pipeline.drafting.baselines import BASELINES, UNTRAINED_WRITERS
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.generate import CachedDrafter, jobs_of
from pipeline.drafting.workload import DraftRow, Workload, write_drafts
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.scorer import score_captions
from pipeline.settings.drafting import DecodingSettings
from pipeline.settings.templates import AUTO
from pipeline.settings.training import PASSAGES
from pipeline.writers.cache import FeatureCache
from warehouse.layout import PASSAGE_FEATURES
from warehouse.stages.manifest import Derived, WorkSummary
from warehouse.tables.schemas import RUNS, Run
from warehouse.tables.table import part_name


def _untrained_rows(name: str, workload: Workload) -> Iterator[DraftRow]:
    """Yield an untrained writer's drafts. It is told all that a `newsroom` run is, for a fair comparison."""
    settings = dataclasses.replace(workload.settings, decoding=DecodingSettings(photo_metadata=True))
    cache = FeatureCache(workload.data, workload.build.stores, ("image", PASSAGES, *settings.description_features))
    drafter = CachedDrafter(Drafter(name, settings, cache.scene_vectors()), cache)
    wanted = jobs_of(dataclasses.replace(workload, settings=settings), [AUTO], together=True)
    for chunk in chunked(wanted, drafter.chunk_size):
        samples, _, jobs = zip(*chunk, strict=True)
        for sample, drafts in zip(samples, drafter.drafts(jobs), strict=True):
            yield DraftRow(sample, AUTO, drafts.best_guess, drafts)


def score_baselines(workspace: Workspace, workload: Workload) -> WorkSummary[Derived]:
    runs = {
        name: workload.given_captions(lambda _, brief, copy=copy: copy(brief))  # type: ignore[misc]
        for name, copy in BASELINES.items()
    }
    if PASSAGE_FEATURES in workload.build.stores:
        runs |= {name: _untrained_rows(name, workload) for name in UNTRAINED_WRITERS}
    versions = json.dumps({"spacy_model": workspace.settings.labels.spacy_model})

    def counted(rows: Iterator[DraftRow]) -> Iterator[DraftRow]:
        for row in rows:
            yield row
            advance(1)

    with progress("Baselines", None, "captions") as advance:
        for name, rows in runs.items():
            write_drafts(workspace.folder, name, counted(rows))
            now = datetime.datetime.now(datetime.UTC)
            row = Run(run=name, build=None, preset="baseline", created=now, settings="{}", versions=versions)
            RUNS.write(workspace.folder, [row], part_name(name))
    return score_captions(workspace, workspace.folder)
