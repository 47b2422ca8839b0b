import csv
import gzip
import io
import json
from pathlib import Path

import pytest

from pipeline.scoring.score_file import MAX_CHARACTERS, read_captions, score_file
from tests.pipeline.scoring.drafts import MODEL, PAIRS, WITHOUT_METEOR, drafts, scored
from warehouse.errors import JoganicError

TELL = Path(__file__).parents[4] / "shared/data/native/tell-generations.json"
TEXTS = [('Zoë says "hi", then; leaves', "Line one\nline two ||| three"), ("", "A café.")]
OURS = [{"caption": caption, "reference": reference} for caption, reference in TEXTS]
TELLS = [{"caption": "tokenised", "raw_caption": reference, "generation": caption} for caption, reference in TEXTS]


def lines(records, **options):
    return "\n".join(json.dumps(record, **options) for record in records)


def table(header, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *TEXTS])
    return text.getvalue()


def write(folder, content):
    (folder / "theirs.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "theirs.txt"


FILES = {
    "JSON Lines": lines(OURS),
    "gzipped": gzip.compress(lines(OURS).encode()),
    "array": json.dumps(OURS),
    "concatenated": lines(TELLS, indent=2),
    "lists of one": lines({"prediction": caption or None, "references": [reference]} for caption, reference in TEXTS),
    "CSV": table(["caption", "reference"], ","),
    "caption as reference": table(["Generated Caption", "Caption"], ";").encode("cp1252"),
    "TSV under a title": ("Results, May\n\n" + table(["hyp", "ref"], "\t")).encode("utf-16"),
}


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_texts(tmp_path, form):
    assert [(row.caption, row.reference) for row in read_captions(write(tmp_path, FILES[form]))] == TEXTS


def test_a_file_scores_as_the_pipeline_does_but_claims_nothing_about_tracing(tmp_path):
    rows = [*drafts(article_id="a")[:3], *drafts()[3:]]
    records = [{"caption": row.caption, "reference": row.reference, "article_id": row.article_id} for row in rows]
    scores = score_file(write(tmp_path, lines(records)), WITHOUT_METEOR, MODEL)
    expected = [score for metric, score in scored(tmp_path, rows)[1].items() if "untraced" not in metric]
    assert [(s.metric, s.value, s.low, s.high) for s in scores] == [
        (s.metric, s.value, s.low, s.high) for s in expected
    ]
    assert {(score.run, score.samples) for score in scores} == {("theirs", len(PAIRS))}


def test_runs_in_one_file_are_scored_apart(tmp_path):
    content = "run,guidance,caption,reference\nright,beam,A boat,A boat\nwrong,beam,Two cars,A boat\n"
    scores = score_file(write(tmp_path, content), WITHOUT_METEOR, MODEL)
    assert {score.run: score.value for score in scores if score.metric == "rouge_l"} == {"right": 100, "wrong": 0}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"caption": "A boat"}, "no reference"),
        ({"reference": "A boat"}, "no caption"),
        ("A boat", "not a JSON object"),
        ({"caption": 7, "reference": "A boat"}, "caption is not text"),
        ({"caption": "A boat", "reference": ["A boat", "A ship"]}, "reference is a list of several"),
        ({"caption": "a" * (MAX_CHARACTERS + 1), "reference": "A boat"}, "caption is over 5,000"),
    ],
)
def test_a_bad_record_is_named_and_the_rest_go_on(tmp_path, caplog, record, reason):
    assert len(read_captions(write(tmp_path, lines([record, *OURS])))) == 2
    assert f"1 of 3 records (first: row 1): {reason}" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no records"),
        ("caption,photo\nA boat,a.jpg\n", "another of references"),
        ("caption,reference\nA boat,\n", "nothing to score: no reference"),
        ("caption,reference\nA boat, red,A ship\n", "nothing to score: more cells than the header"),
        ('caption,reference\n"A boat,A ship\n', "from line 2"),
        (json.dumps(OURS)[:-2], "is cut off"),
        ("caption,Caption,reference\na,b,c\n", "two columns named"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    with pytest.raises(JoganicError, match=message):
        read_captions(write(tmp_path, content))


@pytest.mark.skipif(not TELL.exists(), reason="Transform and Tell's output is not in the repository")
def test_transform_and_tells_own_output():
    first, _ = json.JSONDecoder().raw_decode(TELL.read_text())
    rows = read_captions(TELL)
    assert len(rows) == 40
    assert (rows[0].caption, rows[0].reference) == (first["generation"], first["raw_caption"])


def test_too_few_captions_for_cider_get_a_warning(tmp_path, caplog):
    score_file(write(tmp_path, lines(OURS[:1])), WITHOUT_METEOR, MODEL)
    assert "needs many captions" in caplog.text
