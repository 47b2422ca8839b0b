"""Writing the table `ablations`, and the paper's tables as Markdown."""

from collections.abc import Mapping, Sequence

from pipeline.ablation.tables import Trial, as_markdown, variant_scores
from pipeline.build_features.summary import coverage
from pipeline.support.workspace import Workspace
from warehouse.stages.details import Derived
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import ABLATIONS


def ablation(
    workspace: Workspace, name: str, trials: Mapping[str, Sequence[Trial]], benchmark: str, build: Output
) -> WorkSummary[Derived]:
    settings = workspace.settings
    scores = list(
        variant_scores(name, trials, settings.selection.split_names[-1], benchmark, settings.scoring.resamples)
    )
    ABLATIONS.write(workspace.folder, scores, part_name(name))
    text = as_markdown(scores, benchmark, coverage(build), chosen=settings.decoding.candidates > 0)
    document_path(workspace.folder).write_text(text, encoding="utf-8")
    return WorkSummary(details=Derived(), computed=sum(map(len, trials.values())), figures={"experiment": name})
