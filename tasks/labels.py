"""The task LabelComponents."""

from pathlib import Path

from pipeline import disk_estimates as disk
from pipeline.labels import LabelledArticles, label_components, spacy_version
from pipeline.runtime.workspace import Workspace
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.layout import ARTICLE_LABELS
from warehouse.stages.manifest import WorkSummary


class LabelComponents(Stage):
    """Find each caption's components and each article's entity mentions."""

    version = 2
    item_version = 2
    upstream = (Ingest,)
    unit = "articles"
    groups = ("labels",)

    def check(self) -> None:
        spacy_version(self.settings.labels.spacy_model)  # It raises if the model is not installed.

    def inputs(self) -> dict[str, str]:
        digests = self.of(Ingest).digests
        model = spacy_version(self.settings.labels.spacy_model)
        return {"records": digests["records"], "articles": digests["articles"], "spaCy model": model}

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_labels(ingested, self.stored_items(ARTICLE_LABELS))

    def work(self, workspace: Workspace) -> WorkSummary:
        return label_components(workspace, self.of(Ingest).folder)


def labelled_articles(task: Stage) -> LabelledArticles:
    """Return the articles of a later task's build, with their labels."""
    labels = task.data.store(ARTICLE_LABELS, task.of(LabelComponents).stores[ARTICLE_LABELS])
    return LabelledArticles(task.of(Ingest).folder, labels)
