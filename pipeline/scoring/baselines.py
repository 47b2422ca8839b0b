"""Writing each baseline's captions as a run, and scoring them."""

import datetime
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from pipeline.drafting.baselines import BASELINES, RULES
from pipeline.drafting.by_rules import drafts_by_rules, rank_by_rules
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.workload import Assignment, Workload, write_drafts
from pipeline.labels import label_captions
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.scorer import score_captions
from pipeline.settings.templates import AUTO
from pipeline.settings.training import PASSAGES
from pipeline.writers.cache import FeatureCache, SampleFeatures
from warehouse.layout import PASSAGE_FEATURES
from warehouse.stages.manifest import Derived, WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import RUNS, Run


def _of_article(
    assignments: list[Assignment], photos: list[SampleFeatures], scenes: np.ndarray | None, spacy_model: str
) -> Iterator[list[Draft]]:
    vectors = [photo.shot.vector for photo in photos]
    passages = next((photo.items[PASSAGES] for photo in photos if PASSAGES in photo.items), None)
    rankings = rank_by_rules(assignments[0].request, passages, vectors, scenes)
    for each in assignments:
        at = each.together.index(each.order.keys)
        yield drafts_by_rules(replace(each.request, ranking=rankings[at]), vectors[at], scenes, spacy_model)


def score_baselines(workspace: Workspace, workload: Workload) -> WorkSummary[Derived]:
    folder, spacy_model = workspace.folder, workspace.settings.labels.spacy_model
    sees_photos = PASSAGE_FEATURES in workload.build.stores

    def assignments() -> Iterator[Assignment]:
        plain = replace(workload, use_metadata=False, finds_subject=sees_photos)
        return (each._replace(request=replace(each.request, facts=Facts())) for each in plain.assignments([AUTO]))

    def drafted(write: Callable[[DraftRequest], str]) -> Iterator[tuple[Assignment, Draft]]:
        captions = (write(assignment.request) for assignment in assignments())
        for assignment, labels in zip(assignments(), label_captions(captions, spacy_model), strict=True):
            advance(1)
            yield assignment, assignment.request.check(write(assignment.request), labels)

    def by_rules() -> Iterator[tuple[Assignment, Draft]]:
        cache = FeatureCache(workspace.data, workload.build.stores, ("image", PASSAGES))
        for together, group in groupby(assignments(), lambda each: each.together):
            own, photos = list(group), [cache[keys] for keys in together]
            for assignment, drafts in zip(own, _of_article(own, photos, cache.scenes(), spacy_model), strict=True):
                advance(1)
                yield assignment, drafts[0]

    with progress("Baselines", None, "captions") as advance:
        for name in (*BASELINES, *[RULES] * sees_photos):
            write_drafts(folder, name, by_rules() if name == RULES else drafted(BASELINES[name]))
            now, versions = datetime.datetime.now(datetime.UTC), json.dumps({"spacy_model": spacy_model})
            row = Run(run=name, build=None, preset="baseline", created=now, settings="{}", versions=versions)
            RUNS.write(folder, [row], part_name(name))

    return score_captions(workspace, folder)
