import bz2
import ctypes
import json
import shutil
import tracemalloc
from pathlib import Path

import luigi
import numpy as np
import pytest

from pipeline.entities.dump_training import Training, check_memory, shared_array
from pipeline.features.entities import EntityEmbedder
from pipeline.labels import label_article
from tasks.entities import TrainEntityPredictor, TrainWikipedia2Vec
from tasks.features import EmbedEntities
from tasks.ingest import Ingest
from tests.knowledge_files import TOPICS, write_dump, write_vectors
from warehouse.errors import JoganicError
from warehouse.items.features import EntityFeatures
from warehouse.layout import ENTITY_FEATURES
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import STATISTICS
from warehouse.trained.knowledge_base import (
    KnowledgeBase,
    linked_texts_file,
    read_linked_texts,
    step_files,
    vectors_folder,
)
from warehouse.trained.vectors import Vectors

STORY = "The architect William Pedersen drew a glass tower.\nOn Friday, Mr. Pedersen met Olga Brandt in the studio."


def build(task, workers=1, **options):
    built = task(**{"preset": "tiny", **options})
    assert luigi.build([built], local_scheduler=True, workers=workers)
    return built


def write_source(folder, articles, caption="A tower."):
    rows = ({"article": text, "split": split, "caption": caption} for text, split in articles)
    (folder / "records.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "records.jsonl"


def statistics(task):
    return {row.name: row.value for row in STATISTICS.read(task.result.folder)}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    source = write_source(folder, [(STORY, "train"), ("it rained and then it stopped.", "test")])
    dump = {"wikipedia": write_dump(folder / "dump.bz2"), "wikipedia_articles": 0, "wikipedia_iterations": 20}
    options = {"source": source, "data_dir": folder / "data", "predictor_epochs": 200, **dump}
    return build(EmbedEntities, **options), options


def test_a_dump_gives_titles_redirects_anchors_and_linked_paragraphs(trained):
    folder = trained[0].of(TrainWikipedia2Vec).folder
    vectors = Vectors(vectors_folder(folder))
    assert {vectors.keyed.index_to_key[row] for row in vectors.entity_rows} == {f"ENTITY/{title}" for title in TOPICS}
    assert vectors.title("Ansel Harbour") == vectors.keyed.get_index("ENTITY/Port Ansel")
    assert vectors.anchor("Harrovians") == vectors.keyed.get_index("ENTITY/Harrow United")
    assert np.diff(read_linked_texts(linked_texts_file(folder)).bounds).tolist() == [1] * 30 * 8
    assert not step_files(folder).folder.exists()
    figures = statistics(trained[0])
    # Each entity has words of its own around its links, so the layer can learn to tell them apart in any such vectors.
    assert figures["predictor's held-out pairs"] == 8
    assert figures["% held-out accuracy of the predictor"] >= 75 > 4 * figures["% held-out accuracy by chance"]


def test_features_are_stored_and_copied_folders_give_the_same(trained, tmp_path):
    task = trained[0]
    store, knowledge = task.data.store(ENTITY_FEATURES, task.result.stores[ENTITY_FEATURES]), task.knowledge()
    items = {article.text: store[article.article_key] for article in ARTICLES.read(task.of(Ingest).folder)}
    labels = label_article(STORY, "en_core_web_sm")
    assert [mention.text for mention in labels.mentions] == ["William Pedersen", "Friday", "Pedersen", "Olga Brandt"]
    features, known = EntityFeatures.unpack(items[STORY]), Vectors(knowledge.vectors).keyed["ENTITY/William Pedersen"]
    assert features.in_kb.tolist() == [True, False, True, False]
    assert np.array_equal(features.vectors[2], known.astype(np.float16))
    assert statistics(task)["% mentions in the knowledge base"] == 50
    assert statistics(task)["% names in the knowledge base"] == pytest.approx(200 / 3)
    copies = [shutil.copytree(folder, tmp_path / folder.name) for folder in knowledge[:2]]
    assert EntityEmbedder(KnowledgeBase(*copies, ""), 70)([(STORY, labels)]) == [items[STORY]]


def test_forcing_the_vectors_rebuilds_what_follows(trained, tmp_path):
    task, options = trained
    options = {**options, "data_dir": shutil.copytree(options["data_dir"], tmp_path / "data", symlinks=True)}
    assert EmbedEntities(preset="tiny", **options).complete()
    assert build(TrainWikipedia2Vec, workers=2, force="TrainWikipedia2Vec", **options).complete()
    forced = build(EmbedEntities, **options)
    assert forced.result.computed == 2 and forced.result.stores != task.result.stores


def test_an_interrupted_training_resumes_after_its_last_whole_step(tmp_path, monkeypatch, capfd):
    options = {"wikipedia": write_dump(tmp_path / "dump.bz2"), "data_dir": tmp_path / "data"}
    training = Training(
        options["wikipedia"], TrainWikipedia2Vec(preset="tiny", **options).slot().begin(resume=True), 16, 1
    )

    def die_while_saving(_, path):
        Path(path).write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr("wikipedia2vec.mention_db.MentionDB.save", die_while_saving)
    with pytest.raises(KeyboardInterrupt):
        training.run()
    training.database.close()
    capfd.readouterr()
    assert build(TrainWikipedia2Vec, **options).result.figures["anchors"] > 0
    log = capfd.readouterr().err
    assert "resuming after the link graph" in log and "4/7" in log and "3/7" not in log


def test_a_dump_that_ends_between_streams_is_reported_as_cut_off(tmp_path):
    path = write_dump(tmp_path / "dump.bz2")
    path.write_bytes(bz2.compress(bz2.decompress(path.read_bytes())[:1500]))
    with pytest.raises(JoganicError, match="cut off"):
        TrainWikipedia2Vec(wikipedia=path, data_dir=tmp_path).run()


def test_the_start_of_the_real_excerpt_trains(tmp_path):
    task = build(TrainWikipedia2Vec, wikipedia_articles=1, data_dir=tmp_path)
    vectors = Vectors(vectors_folder(task.result.folder))
    assert vectors.title("Mikhail Bakunin") is not None and vectors.word("anarchism") is not None
    assert vectors.word("albedo") is None


def test_the_paper_preset_takes_the_excerpt_only_by_name(tmp_path):
    with pytest.raises(JoganicError, match=r"dumps\.wikimedia\.org.*--entity-vectors"):
        TrainWikipedia2Vec(preset="paper", data_dir=tmp_path)
    assert "dump" in TrainWikipedia2Vec(preset="paper", wikipedia="excerpt", data_dir=tmp_path).inputs()


def test_imported_vectors_ignore_training_settings_but_not_their_file(tmp_path):
    def fingerprint(**options):
        return TrainWikipedia2Vec(entity_vectors=tmp_path / "v.txt", **options).recipe().fingerprint

    write_vectors(tmp_path / "v.txt")
    first = fingerprint()
    assert fingerprint(entity_width=7, wikipedia_iterations=2, wikipedia="absent.bz2") == first
    write_vectors(tmp_path / "v.txt", width=4)
    assert fingerprint() != first


def test_with_imported_vectors_the_predictor_learns_from_training_articles_until_forced(tmp_path):
    vectors = write_vectors(tmp_path / "v.txt", ["tower", "studio"], list(TOPICS), width=6)
    articles = [(f"{STORY} It has {number} floors.", "train" if number < 20 else "test") for number in range(25)]
    options = {"entity_vectors": vectors, "data_dir": tmp_path / "data", "source": write_source(tmp_path, articles)}
    first = build(EmbedEntities, **options)
    figures = first.of(TrainEntityPredictor).figures
    assert figures["training_texts"] + figures["held_out_pairs"] == 20 * 2 and first.result.figures["width"] == 6

    write_source(tmp_path, articles, caption="Ines Okafor in Port Ansel.")
    assert build(EmbedEntities, **options).result == first.result

    write_source(tmp_path, [*articles, *((f"{STORY} Note {number}.", "train") for number in range(4))])
    grown = build(EmbedEntities, **options)
    assert (grown.result.computed, grown.result.reused) == (4, 25)
    assert build(EmbedEntities, force="TrainEntityPredictor", **options).result.computed == 29


@pytest.mark.parametrize("entities", [[], ["Nobody Here"]])
def test_vectors_that_know_no_mention_warn_and_report_no_accuracy(tmp_path, caplog, entities):
    vectors = write_vectors(tmp_path / "v.txt", ["tower"], entities)
    source = write_source(tmp_path, [(STORY, "train")])
    figures = statistics(build(EmbedEntities, entity_vectors=vectors, source=source, data_dir=tmp_path / "data"))
    assert figures["% mentions in the knowledge base"] == 0 and not any("accuracy" in name for name in figures)
    assert "stays untrained" in caplog.text


def test_a_trial_on_a_few_articles_does_not_fix_the_predictor_for_the_whole_archive(tmp_path):
    vectors = write_vectors(tmp_path / "v.txt", ["tower", "studio"], list(TOPICS), width=6)
    source = write_source(tmp_path, [(f"{STORY} It has {number} floors.", "train") for number in range(25)])
    options = {"entity_vectors": vectors, "data_dir": tmp_path / "data", "source": source}
    trial, whole = (build(TrainEntityPredictor, limit=limit, **options).result for limit in (2, 0))
    assert (trial.computed, whole.computed > 40) == (0, True)
    assert build(TrainEntityPredictor, limit=20, **options).result == whole


def test_training_takes_no_more_memory_than_it_has_checked_for():
    numbers = np.arange(200_000, dtype=np.float32)
    tracemalloc.start()
    shared = shared_array(ctypes.c_float, numbers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < numbers.nbytes and np.array_equal(np.ctypeslib.as_array(shared), numbers)
    with pytest.raises(JoganicError, match="--entity-vectors"):
        check_memory(4_500_000, 300, available=16 * 10**9)
