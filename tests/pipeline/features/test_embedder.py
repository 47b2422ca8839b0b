import pickle
import re

import numpy as np
import pytest

from pipeline.entities.linker import link_mentions
from pipeline.features.entities import EntityEmbedder
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, Mention
from warehouse.trained.knowledge_base import KnowledgeBase, Layer, PredictorFigures, write_predictor

TITLES = ["William Pedersen", "Anna Pedersen", "Pedersen", "Port Ansel", "The Marlow Post", "Tuesday", "Anna", "Dane"]


@pytest.fixture
def vectors(store):
    anchors = {"Anselport": "Port Ansel", "two": "Tuesday", "Anna": "Anna Pedersen"}
    return store(["ferry", "tower", "left"], TITLES, redirects={"Ansel Harbour": "Port Ansel"}, anchors=anchors)


@pytest.mark.parametrize(
    ("mentions", "titles"),
    [
        ("Port Ansel/GPE|Ansel Harbour/FAC|Anselport/GPE", ["Port Ansel"] * 3),
        ("PORT ANSEL/GPE|Port  Ansel’s/GPE|the Ansel Harbour/FAC", ["Port Ansel"] * 3),
        ("the Marlow Post/ORG|Danes/NORP|Nowhere/GPE", ["The Marlow Post", "Dane", None]),
        ("William Pedersen/PERSON|Mr. Pedersen/PERSON|Pedersen/ORG|William/PERSON", ["William Pedersen"] * 4),
        ("Pedersen’s/PERSON|Dr. William J. Pedersen/PERSON", ["William Pedersen"] * 2),
        (
            "William Pedersen/PERSON|Pedersen/PERSON|Anna Pedersen/PERSON|Ms. Pedersen/PERSON",
            ["William Pedersen"] * 2 + ["Anna Pedersen"] * 2,
        ),
        (
            "William Pedersen/PERSON|Pedersen Oakes/PERSON|Pedersen/PERSON",
            ["William Pedersen", None, "William Pedersen"],
        ),
        ("Olaf Pedersen Jr./PERSON|Pedersen/PERSON", [None, None]),  # not a namesake's page
        ("William Pedersen/PERSON|Pedersen/GPE", ["William Pedersen", "Pedersen"]),
        ("Anna/PERSON", ["Anna"]),  # a title before an anchor
        ("Tuesday/DATE|two/CARDINAL|ferry/PRODUCT", ["Tuesday", None, None]),
        ("'s/PERSON|Mr./PERSON|—/ORG", [None] * 3),
    ],
)
def test_mentions_resolve(vectors, mentions, titles):
    parsed = [Mention(0, 0, label, text) for text, label in (each.split("/") for each in mentions.split("|"))]
    assert link_mentions(parsed, vectors) == [title and 3 + TITLES.index(title) for title in titles]


def labelled(text):
    names = re.finditer(r"Port Ansel|Zorn", text)
    sentences = [found.span() for found in re.finditer(r"\S[^.]*\.", text)]
    return text, ArticleLabels([Mention(*name.span(), "GPE", name.group()) for name in names], sentences, 0)


@pytest.fixture
def layer(tmp_path):
    random = np.random.default_rng(1)
    layer = Layer(random.normal(size=(8, 8)).astype(np.float32), random.normal(size=8).astype(np.float32))
    write_predictor(tmp_path / "predictor", layer, PredictorFigures())
    return layer


def embed(folder, limit, *texts):
    job = pickle.loads(pickle.dumps(EntityEmbedder(KnowledgeBase(folder / "vectors", folder / "predictor", ""), limit)))
    return job([labelled(text) for text in texts])


TEXT = "The Ferry left Port Ansel for Zorn. A tower in Zorn. Zorn again. Port Ansel."


def test_known_entities_get_their_vector_and_others_their_sentences(vectors, layer, tmp_path):
    features, keyed = EntityFeatures.unpack(embed(tmp_path, 4, TEXT)[0]), vectors.keyed
    expected = [
        keyed["ENTITY/Port Ansel"],
        layer.weight @ (keyed["ferry"] + keyed["left"]) / 2 + layer.bias,
        layer.weight @ keyed["tower"] + layer.bias,
        layer.bias,
    ]
    assert features.vectors.dtype == np.float16
    np.testing.assert_allclose(features.vectors, expected, rtol=1e-3)
    assert features.in_kb.tolist() == [True, False, False, False, True]


def test_an_article_without_entities_has_no_rows(vectors, layer, tmp_path):
    features = EntityFeatures.unpack(embed(tmp_path, 4, "The ferry left.")[0])
    assert features.vectors.shape == (0, 8) and features.in_kb.shape == (0,)


def test_an_item_does_not_depend_on_its_neighbours(vectors, layer, tmp_path):
    assert embed(tmp_path, 9, "Zorn left.", TEXT)[1] == embed(tmp_path, 9, TEXT)[0]
