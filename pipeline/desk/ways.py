"""The two ways of drafting a story's photos together: by a trained run, and by the rules of news captions."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from more_itertools import chunked

from pipeline import sample
from pipeline.captioner import FOR_A_FEW, STEERING_CANDIDATES, Captioner
from pipeline.drafting.baselines import RULES
from pipeline.drafting.by_rules import drafts_by_rules, rank_by_rules
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.subject_drafter import SubjectDrafter
from pipeline.features.passages import SCENE_TEXTS
from pipeline.features.registry import FEATURES
from pipeline.settings import WEIGHTS, resolve
from pipeline.settings.drafting import STYLE_SETTINGS
from pipeline.settings.features import RANDOM, SIGLIP
from pipeline.settings.templates import AUTO
from pipeline.settings.training import PASSAGES
from pipeline.writers.cache import SampleFeatures
from warehouse.catalog import Catalog
from warehouse.layout import DataDir
from warehouse.tables.schemas import SAMPLES
from warehouse.trained.names import run_folders
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder

_MODELS = ("image_weights", "spacy_model")  # a run has its own
_STYLE_CAPTIONS = 5000
_BATCH = 8


class ByRules:
    name = RULES

    def __init__(self, options: Mapping[str, object]) -> None:
        self.settings = resolve({**FOR_A_FEW, **options, "preset": "newsroom", "image_encoder": SIGLIP})
        self.style = HouseStyle().under(self.settings.decoding)
        self.encoders = {name: FEATURES[name].encoder(self.settings, None) for name in ("image", PASSAGES)}

    def draft(self, photos: Sequence[SampleFeatures], requests: Sequence[DraftRequest]) -> list[list[Draft]]:
        (item,) = self.encoders[PASSAGES]([("\n".join(SCENE_TEXTS), None)])
        scenes, vectors = FEATURES[PASSAGES].unpack(item).vectors, [photo.shot.vector for photo in photos]
        rankings = rank_by_rules(requests[0], photos[0].items[PASSAGES], vectors, scenes)
        return [
            drafts_by_rules(
                dataclasses.replace(request, ranking=ranking), vector, scenes, self.settings.labels.spacy_model
            )
            for request, ranking, vector in zip(requests, rankings, vectors, strict=True)
        ]


class ByRun:
    def __init__(self, run: str | Path, data: DataDir, options: Mapping[str, object]) -> None:
        captioner = Captioner(run, data.root, **{name: x for name, x in options.items() if name not in _MODELS})
        self.name, self.settings, self.encoders = captioner.run.name, captioner.settings, captioner.encoders
        self._drafter, self.style = captioner.drafter, captioner.drafter.style

    def draft(self, photos: Sequence[SampleFeatures], requests: Sequence[DraftRequest]) -> list[list[Draft]]:
        if isinstance(self._drafter, SubjectDrafter):
            rankings = self._drafter.rankings(requests[0].text, photos)
            requests = [dataclasses.replace(x, ranking=ranking) for x, ranking in zip(requests, rankings, strict=True)]
        count = max(STEERING_CANDIDATES, self.settings.decoding.candidates)
        batches = zip(chunked(photos, _BATCH), chunked(requests, _BATCH), strict=True)
        return [drafts for batch in batches for drafts in self._drafter.draft(*batch, count)]


def _archive_style(data: DataDir) -> dict[str, object]:
    """The settings of house style that the current build's captions show."""
    captioned = (row for row in SAMPLES.read(data.tables) if row.caption) if Catalog.read(data).current else ()
    invented = sample.article_keys()
    rows = list(islice((row for row in captioned if row.article_key not in invented), _STYLE_CAPTIONS))
    found = HouseStyle.of([row.caption or "" for row in rows], [row.credit for row in rows if row.credit])
    return {name: x for name in STYLE_SETTINGS if (x := getattr(found, name)) != getattr(HouseStyle(), name)}


def _is_throwaway(run: RunFolder) -> bool:
    """Say whether a run has a random encoder, or has learned from nothing but the built-in sample."""
    for feature in run.card.decoder["sources"]:
        if feature in WEIGHTS and run.card.settings[WEIGHTS[feature]] == RANDOM:
            return True
    invented = sample.article_keys()
    return all(row.article_key in invented for row in TRAINING_ARTICLES.read(run.path))


def default_run(data: DataDir) -> str:
    """Return the name of the newest run that is fit for real photos, or else that of the rules."""
    catalog = Catalog.read(data)
    for name, run in run_folders(data, catalog).items():
        if run.name not in catalog.trials and not _is_throwaway(run):
            return name
    return RULES


def way_of(run: str | Path, data: DataDir, options: Mapping[str, object]) -> ByRules | ByRun:
    options = _archive_style(data) | {name: x for name, x in options.items() if str(x) != AUTO}
    run = run or default_run(data)
    return ByRules(options) if run == RULES else ByRun(run, data, options)
