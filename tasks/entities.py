"""TrainWikipedia2Vec, TrainEntityPredictor and EmbedEntities."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from pipeline.settings.fields import Group
from pipeline.support import disk
from pipeline.support.runtime.child_process import run_child
from pipeline.train_wikipedia2vec.input_files import EXCERPT, check_dump, check_vectors, knowledge_file
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from tasks.labels import LabelComponents
from warehouse.hashing import digest, digest_file, stamp
from warehouse.items.labels import ArticleLabels
from warehouse.layout import ARTICLE_LABELS, ENTITY_FEATURES
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import ARTICLES, RECORDS
from warehouse.tables.schemas import STATISTICS
from warehouse.trained.knowledge_base import KnowledgeBase, linked_texts_file, predictor_folder, vectors_folder


class TrainWikipedia2Vec(Stage):
    """Learn word and entity vectors from a Wikipedia dump, or import published ones."""

    unit = "vectors"
    resumable = True

    def check(self) -> None:
        settings = self.settings.wikipedia
        (check_vectors if settings.entity_vectors else check_dump)(knowledge_file(settings))

    def groups(self) -> tuple[Group, ...]:
        return () if self.settings.wikipedia.entity_vectors else (self.settings.wikipedia,)

    def inputs(self) -> dict[str, str]:
        settings = self.settings.wikipedia
        path = knowledge_file(settings)
        if settings.entity_vectors:
            return {"vectors": f"{path.name} {stamp(path)}"}
        # The excerpt goes by content, since making another environment gives its file a new stamp.
        return {"dump": digest_file(path) if settings.wikipedia == EXCERPT else f"{path.name} {stamp(path)}"}

    def room(self, ingested: Path) -> int:
        return disk.for_knowledge(knowledge_file(self.settings.wikipedia), self.settings)

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.train_wikipedia2vec.import_vectors import import_vectors
        from warehouse.trained.vectors import read_summary

        settings = self.settings.wikipedia
        path = knowledge_file(settings)
        if settings.entity_vectors:
            import_vectors(path, folder)
        else:
            arguments = path, folder, settings.entity_width, settings.wikipedia_iterations, settings.wikipedia_articles
            run_child("pipeline.train_wikipedia2vec.dump_training", "Wikipedia2Vec's training", *arguments)
        summary = read_summary(vectors_folder(folder))
        return WorkSummary(
            digests={"vectors": summary.digest},
            computed=summary.words + summary.entities,
            rejected=summary.repeated,
            details={"file": path.name, **dataclasses.asdict(summary)},
        )


class TrainEntityPredictor(Stage):
    """Learn to predict a text's entities: from the dump's links, or with imported vectors from training articles."""

    unit = "paragraphs"

    def requires(self) -> list[Stage]:
        articles = (LabelComponents,) if self.settings.wikipedia.entity_vectors else ()
        return [self.clone(stage) for stage in (TrainWikipedia2Vec, *articles)]

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.predictor,)

    def inputs(self) -> dict[str, str]:
        # Not the articles: a new layer for each added one would redo every article's features.
        return self.of(TrainWikipedia2Vec).digests

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.train_entity_predictor.stage import article_paragraphs
        from pipeline.train_entity_predictor.training import train_predictor
        from pipeline.train_wikipedia2vec.paragraphs import collect_texts
        from warehouse.trained.predictor import read_linked_texts, write_predictor
        from warehouse.trained.vectors import Vectors

        source = self.of(TrainWikipedia2Vec).folder
        vectors = Vectors(vectors_folder(source))
        if self.settings.wikipedia.entity_vectors:
            wanted = {record.article_key for record in RECORDS.read(self.of(Ingest).folder) if record.split == "train"}
            articles = (article for key, article in _labelled_articles(self)() if key in wanted)
            texts = collect_texts(article_paragraphs(articles, vectors), vectors)
        else:
            texts = read_linked_texts(linked_texts_file(source))
        layer, figures = train_predictor(texts, vectors, self.settings.predictor.predictor_epochs)
        return WorkSummary(
            digests={"predictor": write_predictor(predictor_folder(folder), layer, figures)},
            computed=figures.training_texts,
            details=dataclasses.asdict(figures),
        )


class EmbedEntities(Stage):
    """Give each article's mentions their vectors."""

    version = 2
    item_version = 2
    unit = "articles"

    def requires(self) -> list[Stage]:
        return [self.clone(stage) for stage in (LabelComponents, *(() if self.given_run else (TrainEntityPredictor,)))]

    def knowledge(self) -> KnowledgeBase:
        if self.given_run:
            return self.given_run.knowledge
        vectors, predictor = self.of(TrainWikipedia2Vec), self.of(TrainEntityPredictor)
        both = digest(vectors.digests, predictor.digests)
        return KnowledgeBase(vectors_folder(vectors.folder), predictor_folder(predictor.folder), both)

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.entities,)

    def inputs(self) -> dict[str, str]:
        return {"articles": self.of(LabelComponents).digests["articles"], "knowledge": self.knowledge().digest}

    def room(self, ingested: Path) -> int:
        return disk.for_entities(ingested, self.latest_store(ENTITY_FEATURES), self.settings)

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.embed_entities.embedder import EntityEmbedder, knowledge_statistics
        from warehouse.items.features import EntityFeatures
        from warehouse.trained.predictor import read_figures
        from warehouse.trained.vectors import read_summary

        knowledge, limit = self.knowledge(), self.settings.entities.max_entities
        name = digest(self.item_version, knowledge.digest, self.of(LabelComponents).stores[ARTICLE_LABELS], limit)
        store = self.data.blobs(ENTITY_FEATURES, name, self.not_before)
        articles, job = _labelled_articles(self), EntityEmbedder(knowledge.vectors, knowledge.predictor, limit)
        filled = self.fill(folder, store, articles, job, "Embedding entities")
        embedded = ((labels, EntityFeatures.unpack(store[key])) for key, (_, labels) in articles())
        STATISTICS.write(folder, knowledge_statistics(embedded, read_figures(knowledge.predictor)))
        return filled.outcome(ENTITY_FEATURES, name, width=read_summary(knowledge.vectors).width)


def _labelled_articles(task: Stage) -> Callable[[], Iterator[tuple[str, tuple[str, ArticleLabels]]]]:
    """A function that streams each article's key, text and labels."""
    source = task.of(Ingest).folder
    labels = task.data.blobs(ARTICLE_LABELS, task.of(LabelComponents).stores[ARTICLE_LABELS])
    return lambda: (
        (article.article_key, (article.text, ArticleLabels.unpack(labels[article.article_key])))
        for article in ARTICLES.read(source)
    )
