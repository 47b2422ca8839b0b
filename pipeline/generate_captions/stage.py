"""GenerateCaptions' work with a trained run. Each draft is an item, so only the missing ones are generated."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from pipeline.decoder.batches import FeatureCache, SampleKeys
from pipeline.generate_captions.draft import Draft, DraftRequest
from pipeline.generate_captions.drafter import CachedDrafter, Drafter
from pipeline.generate_captions.tables import write_drafts
from pipeline.generate_captions.workload import Assignment, Workload
from pipeline.settings import Settings
from pipeline.settings.of_run import DECODING
from pipeline.support.runtime.compute_missing import fill
from pipeline.support.runtime.hardware import Hardware
from warehouse.hashing import digest
from warehouse.layout import ARTICLE_LABELS, DRAFTS
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import RUNS
from warehouse.trained.runs import RunFolder


def _key(assignment: Assignment) -> str:
    return digest(SampleKeys.of(assignment.sample), assignment.request.template, assignment.request.facts)


def generate(
    name: str, run: RunFolder, workload: Workload, settings: Settings, version: int, not_before: int, folder: Path
) -> WorkSummary:
    stores, guidances = workload.build.stores, settings.selection.guidance_names
    run.check_encoders(**workload.build.details["encoders"])
    hardware = Hardware.of(settings.build)
    drafter = Drafter(run.path, settings.decoding, settings.labels.spacy_model, hardware)
    decoding = settings.decoding.fingerprinted()
    store_name = digest(
        version, run.facts["weights"], workload.build.details["editions"], stores[ARTICLE_LABELS], decoding
    )
    store = workload.data.blobs(DRAFTS, store_name, not_before)

    def inputs() -> Iterator[tuple[str, tuple[SampleKeys, DraftRequest]]]:
        return ((_key(each), (SampleKeys.of(each.sample), each.request)) for each in workload.assignments(guidances))

    job = CachedDrafter(drafter, FeatureCache(workload.data, stores))
    filled = fill(folder, store, inputs, job, "Drafting", "captions", settings.build.cluster)
    drafted = ((each, Draft.unpack(store[_key(each)])) for each in workload.assignments(guidances))
    outcome = filled.outcome(DRAFTS, store_name, run=name, trained=run.name, hardware=hardware.describe())
    written = write_drafts(folder, name, drafted)

    # A run from elsewhere, or one decoded another way, needs its own row.
    (row,) = RUNS.read(run.path)
    if name != run.name:
        used = json.loads(row.settings) | {key: decoding[key] for key in DECODING}
        RUNS.write(folder, [dataclasses.replace(row, run=name, settings=json.dumps(used))], part_name(name))
    elif not RUNS.path(workload.data.tables, part_name(name)).exists():
        RUNS.write(folder, [row], part_name(name))
    return dataclasses.replace(outcome, digests={"captions": written})
