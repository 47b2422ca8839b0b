"""Drafting with a trained run. Each draft is a cached item, so only the missing ones are generated."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from pipeline.drafting.cached import CachedDrafter
from pipeline.drafting.draft import Draft
from pipeline.drafting.subject_drafter import drafter_for
from pipeline.drafting.together import Order, apart
from pipeline.drafting.workload import Assignment, Workload, write_drafts
from pipeline.features.registry import cache_versions_read
from pipeline.runtime.workspace import Workspace
from pipeline.settings.of_run import changed_decoding, variant_name
from pipeline.settings.plugins import DECODERS
from pipeline.writers.cache import FeatureCache
from warehouse.hashing import digest
from warehouse.items.store import ItemStore
from warehouse.layout import ARTICLE_LABELS, DRAFTS
from warehouse.stages.manifest import Drafted, WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import RUNS
from warehouse.trained.runs import RunFolder


def _key(assignment: Assignment) -> str:
    keys, request, together = assignment.order
    more = [*([together, str(request.date)] if together else []), *([request.tagged] if request.tagged else [])]
    return digest(keys, request.template, request.facts, *more)


def _chosen(assignments: Iterable[Assignment], store: ItemStore[bytes]) -> Iterator[tuple[Assignment, Draft]]:
    for _, of_article in groupby(assignments, lambda each: each.sample.article_key):
        by_guidance: dict[str, list[Assignment]] = {}
        for each in of_article:
            by_guidance.setdefault(each.guidance, []).append(each)
        for group in by_guidance.values():
            drafts = [(each.sample.photo_key, [*map(Draft.unpack, store[_key(each)].splitlines())]) for each in group]
            yield from zip(group, apart(drafts), strict=True)


def generate_captions(workspace: Workspace, run: RunFolder, workload: Workload) -> WorkSummary[Drafted]:
    settings, build = workspace.settings, workload.build
    name, guidances = variant_name(run, settings), settings.selection.guidance_names
    unplaced, finds = settings.decoding.ignore_position, settings.decoder.finds_subject
    drafter = drafter_for(run, settings)
    workload = dataclasses.replace(workload, ignore_position=unplaced, finds_subject=finds, style=drafter.style)
    run.check_encoders(build.details.encoders)
    plugin = DECODERS.stamps(settings.decoder.decoder).values()
    own, legacy = (
        workspace.store(DRAFTS, settings.decoding, run.identity, versions, build.stores[ARTICLE_LABELS], *plugin)
        for versions in (cache_versions_read(build, settings), build.cache_versions)
    )
    store = legacy if legacy.folder.exists() else own  # the first release named it after unread features too

    def inputs() -> Iterator[tuple[str, Order]]:
        return ((_key(each), each.order) for each in workload.assignments(guidances))

    job = CachedDrafter(drafter, FeatureCache(workspace.data, build.stores, settings.features_read))
    summary = workspace.compute(store, inputs, job, "Drafting", "captions")
    drafted = _chosen(workload.assignments(guidances), store)
    digests = {"captions": write_drafts(workspace.folder, name, drafted)}

    # A run from elsewhere, or one decoded another way, needs its own row.
    if name != run.name or not RUNS.path(workspace.data.tables, part_name(name)).exists():
        (row,), changed = RUNS.read(run.path), changed_decoding(run, settings)
        used = json.loads(row.settings) | dataclasses.asdict(settings.decoding)
        row = dataclasses.replace(row, run=name, settings=json.dumps(used), decoding=json.dumps(changed))
        RUNS.write(workspace.folder, [row], part_name(name))
    return dataclasses.replace(summary, details=Drafted(name, run.name), digests=digests)
