"""Writing each baseline's captions as a run, and scoring them."""

import datetime
import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.generate_captions.tables import write_drafts
from pipeline.generate_captions.workload import Assignment, Workload
from pipeline.label_components.labeller import label_captions
from pipeline.score_baselines.baselines import BASELINES
from pipeline.score_captions.stage import score_captions
from pipeline.settings.templates import AUTO
from pipeline.support.runtime.progress import progress
from pipeline.support.workspace import Workspace
from warehouse.stages.details import Derived
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import RUNS, Run


def score_baselines(workspace: Workspace, workload: Workload) -> WorkSummary[Derived]:
    folder, spacy_model = workspace.folder, workspace.settings.labels.spacy_model

    def assignments() -> Iterator[Assignment]:
        return (each._replace(request=replace(each.request, facts=Facts())) for each in workload.assignments([AUTO]))

    def drafted(write: Callable[[DraftRequest], str]) -> Iterator[tuple[Assignment, Draft]]:
        captions = (write(assignment.request) for assignment in assignments())
        for assignment, labels in zip(assignments(), label_captions(captions, spacy_model), strict=True):
            advance(1)
            yield assignment, assignment.request.check(write(assignment.request), labels)

    with progress("Baselines", None, "captions") as advance:
        for name, write in BASELINES.items():
            write_drafts(folder, name, drafted(write))
            now, versions = datetime.datetime.now(datetime.UTC), json.dumps({"spacy_model": spacy_model})
            row = Run(run=name, build=None, preset="baseline", created=now, settings="{}", versions=versions)
            RUNS.write(folder, [row], part_name(name))

    return score_captions(workspace, folder)
