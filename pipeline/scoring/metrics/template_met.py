"""How often a draft has the components that the user's template asked for."""

from pipeline.scoring.metrics.base import Corpus, Tally, mean
from pipeline.settings.templates import AUTO, ORACLE, template_of
from warehouse.items.labels import Template


def measure(corpus: Corpus) -> Tally | None:
    if not corpus.drafts or corpus.drafts[0].guidance in (AUTO, ORACLE):
        return None
    asked = template_of(corpus.drafts[0].guidance)
    return mean("template_met", [_meets(labels.template, asked) for labels in corpus.label(corpus.captions)])


def _meets(found: Template, asked: Template) -> bool:
    if not any(asked):  # the template `none`, which every draft would otherwise meet
        return not any(found)
    return all(present for present, wanted in zip(found, asked, strict=True) if wanted)
