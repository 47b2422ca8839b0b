"""Drafting with a trained run. Each draft is a cached item, so only the missing ones are generated."""

import dataclasses
import json
from collections.abc import Iterator

from pipeline.decoder.cache import FeatureCache, SampleKeys
from pipeline.features import cache_versions_read
from pipeline.generate_captions.draft import Draft, DraftRequest
from pipeline.generate_captions.drafter import CachedDrafter, Drafter
from pipeline.generate_captions.tables import write_drafts
from pipeline.generate_captions.workload import Assignment, Workload
from pipeline.settings.of_run import changed_decoding, variant_name
from pipeline.support.runtime.hardware import Hardware
from pipeline.support.workspace import Workspace
from warehouse.hashing import digest
from warehouse.layout import ARTICLE_LABELS, DRAFTS
from warehouse.stages.details import Drafted
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import RUNS
from warehouse.trained.runs import RunFolder


def _key(assignment: Assignment) -> str:
    return digest(SampleKeys.of(assignment.sample), assignment.request.template, assignment.request.facts)


def generate_captions(workspace: Workspace, run: RunFolder, workload: Workload) -> WorkSummary[Drafted]:
    settings, build, hardware = workspace.settings, workload.build, Hardware.of(workspace.settings.build)
    name, guidances = variant_name(run, settings), settings.selection.guidance_names
    run.check_encoders(build.details.encoders)
    own, legacy = (
        workspace.store(DRAFTS, settings.decoding, run.card.weights, versions, build.stores[ARTICLE_LABELS])
        for versions in (cache_versions_read(build, settings), build.cache_versions)
    )
    store = legacy if legacy.folder.exists() else own  # the first release named it after unread features too

    def inputs() -> Iterator[tuple[str, tuple[SampleKeys, DraftRequest]]]:
        return ((_key(each), (SampleKeys.of(each.sample), each.request)) for each in workload.assignments(guidances))

    drafter = Drafter(run.path, settings.decoding, settings.labels.spacy_model, hardware)
    job = CachedDrafter(drafter, FeatureCache(workspace.data, build.stores, settings.decoder.input_names))
    summary = workspace.compute(store, inputs, job, "Drafting", "captions")
    drafted = ((each, Draft.unpack(store[_key(each)])) for each in workload.assignments(guidances))
    digests = {"captions": write_drafts(workspace.folder, name, drafted)}

    # A run from elsewhere, or one decoded another way, needs its own row.
    if name != run.name or not RUNS.path(workspace.data.tables, part_name(name)).exists():
        (row,), changed = RUNS.read(run.path), changed_decoding(run, settings)
        used = json.loads(row.settings) | dataclasses.asdict(settings.decoding)
        row = dataclasses.replace(row, run=name, settings=json.dumps(used), decoding=json.dumps(changed))
        RUNS.write(workspace.folder, [row], part_name(name))
    figures = {"hardware": hardware.describe()}
    return dataclasses.replace(summary, details=Drafted(name, run.name), digests=digests, figures=figures)
