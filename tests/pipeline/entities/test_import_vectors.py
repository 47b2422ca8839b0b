import bz2
import gzip
import pickle

import numpy as np
import pytest
from gensim.models import KeyedVectors
from marisa_trie import RecordTrie, Trie
from wikipedia2vec import Dictionary, Wikipedia2Vec

from pipeline.entities.input_files import check_dump, check_vectors
from pipeline.entities.vectors import import_vectors
from tests.knowledge_files import write_dump, write_vectors
from warehouse.errors import JoganicError
from warehouse.trained import vectors as vectors_module
from warehouse.trained.knowledge_base import vectors_folder
from warehouse.trained.vectors import Vectors

WORDS, TITLES = ["ferry", "café", "1984", "#"], ["Port Ansel", "Zoë Marsh (rower)"]


@pytest.fixture(scope="module")
def model():
    titles = Trie(TITLES)
    redirects = RecordTrie("<I", [("Ansel Harbour", (titles["Port Ansel"],))])
    model = Wikipedia2Vec(Dictionary(Trie(WORDS), titles, redirects, np.ones((4, 2), "i4"), np.ones((2, 2), "i4")))
    model.syn0, model.syn1 = np.random.default_rng(0).normal(size=(2, 6, 5)).astype(np.float32)
    return model


def imported(path):
    check_vectors(path)
    import_vectors(path, path.parent / "stage")
    return Vectors(vectors_folder(path.parent / "stage"))


@pytest.mark.parametrize("pack", [bytes, bz2.compress, gzip.compress])
@pytest.mark.parametrize("kind", ["default", "word2vec", "glove", "pkl"])
def test_every_format_that_wikipedia2vec_writes_gives_its_vectors(model, tmp_path, kind, pack):
    path = tmp_path / f"published.{kind}"
    model.save(str(path)) if kind == "pkl" else model.save_text(str(path), kind)
    path.write_bytes(pack(path.read_bytes()))
    vectors = imported(path)
    expected = [*map(model.get_word_vector, WORDS), *map(model.get_entity_vector, TITLES)]
    np.testing.assert_allclose(
        vectors.take([*map(vectors.word, WORDS), *map(vectors.title, TITLES)]), expected, atol=6e-4
    )
    assert vectors.entity_rows.tolist() == sorted(map(vectors.title, TITLES))
    assert vectors.title("Ansel Harbour") == (vectors.title("Port Ansel") if kind == "pkl" else None)
    assert [each.name for each in (tmp_path / "stage").iterdir()] == ["vectors"]


def test_vectors_behave_as_gensims_own(tmp_path):
    path = write_vectors(tmp_path / "v.txt", [f"w{number}" for number in range(5000)], ["Zorn"], width=4)
    ours, theirs = imported(path).keyed, KeyedVectors.load_word2vec_format(path)
    assert isinstance(ours, KeyedVectors) and not ours.vectors.flags.owndata
    assert list(ours.index_to_key) == theirs.index_to_key and np.array_equal(ours.vectors, theirs.vectors)
    assert ours.most_similar("ENTITY/Zorn") == theirs.most_similar("ENTITY/Zorn")


def test_a_large_matrix_reads_the_same_from_the_file_as_through_the_map(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors_module, "_RESIDENT_BYTES", 0)
    vectors = imported(write_vectors(tmp_path / "v.txt"))
    rows = np.random.default_rng(0).integers(500, size=10_000)
    assert np.array_equal(vectors.take(rows), vectors.keyed.vectors[rows])


def test_a_repeated_key_keeps_its_first_vector_with_a_warning(tmp_path, caplog):
    (path := tmp_path / "v.txt").write_bytes(b"\xef\xbb\xbfENTITY/A 1 2\r\nb 3 4 \r\n\r\nENTITY/A 5 6\r\n")
    vectors = imported(path)
    assert vectors.keyed["ENTITY/A"].tolist() == [1, 2] and vectors.entity_rows.tolist() == [0]
    assert "repeats 1" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"", "neither"),
        ("v.txt", b"<html>Not found</html>\n", "neither"),
        ("v.txt", b"3 2\na 1 2\nb 3 4\n", "promises 3 vectors, and it has 2"),
        ("v.txt", b"0 2\n", "promises 0"),
        ("v.txt", b"a 1 2\nb 3 4.", "cut off.*line 2"),
        ("v.txt", b"a 1 2\nb 3\nc 5 6\n", "Line 2 .* 2 finite numbers"),
        ("v.txt", b"a 1 2\nb\nc 5 6\n", "Line 2 "),
        ("v.txt", b"a 1 2\nb 3 4\nc nan 6\n", "Line 3 "),
        ("v.txt", b"a 1 2\n\xff 3 4\n", "Line 2 "),
        pytest.param("v.txt", b"a 1 2\n" + b"b" * 70_000, "over 65,536 bytes", id="long line"),
        pytest.param("v.bz2", bz2.compress(b"a 1 2\n")[:-3], "cut off", id="cut bzip2"),
        pytest.param("v.gz", gzip.compress(b"a 1 2\n" * 20_000, mtime=0)[:-12], "cut off", id="cut gzip"),
        ("v.txt", pickle.dumps({}), "is a pickle"),
        ("v.pkl", pickle.dumps({}), "not a Wikipedia2Vec model"),
    ],
)
def test_bad_vectors_are_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(JoganicError, match=message):
        imported(tmp_path / name)


def test_a_cut_off_model_is_refused(model, tmp_path):
    model.save(str(path := tmp_path / "model.pkl"))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(JoganicError, match="cut off"):
        imported(path)


def test_a_dump_and_vectors_are_not_mistaken_for_each_other(tmp_path):
    with pytest.raises(JoganicError, match="is a Wikipedia dump, not vectors"):
        check_vectors(write_dump(tmp_path / "dump"))
    with pytest.raises(JoganicError, match="holds vectors, not a Wikipedia dump"):
        check_dump(write_vectors(tmp_path / "vectors"))


def test_a_cut_off_dump_is_refused_without_reading_it_all(tmp_path):
    path = write_dump(tmp_path / "dump")
    path.write_bytes(path.read_bytes() + bz2.compress(b" " * 70_000) + bz2.compress(b"more pages")[:-4])
    with pytest.raises(JoganicError, match=r"cut off.*closing mark"):
        check_dump(path)
