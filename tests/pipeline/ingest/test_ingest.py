import random
from collections import Counter

import luigi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.reading.article import MAX_ARTICLE_CHARACTERS, prepare_article
from pipeline.reading.credits import split_credit
from pipeline.reading.files import MAX_RECORD_BYTES
from tasks.ingest import Ingest
from tests.pipeline.ingest.importing import load, write
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.tables.records import ARTICLES, NOTICES, RECORDS, REJECTS


def stories(count):
    return [
        {"article": f"Story {n}.", "image": f"{n}-{i}.jpg", "caption": "A pier."} for n in range(count) for i in (0, 1)
    ]


@pytest.fixture
def load_rows(tmp_path):
    return lambda rows, **options: load(write(tmp_path / "records.jsonl", rows), **options)


def test_the_task_writes_four_tables_and_notices_a_changed_source(tmp_path):
    def task(**options):
        return Ingest(source=tmp_path / "in", data_dir=tmp_path / "data", images=tmp_path, **options)

    write(tmp_path / "in/records.jsonl", stories(2))
    assert luigi.build([task()], local_scheduler=True)
    output = task().result
    assert [table.count(output.folder) for table in (RECORDS, ARTICLES, REJECTS, NOTICES)] == [4, 2, 0, 0]
    assert REJECTS.parts(output.folder) and NOTICES.parts(output.folder)
    assert output.details.root == str(tmp_path)
    assert task(format="jsonl").complete() and not task(format="json").complete()
    write(tmp_path / "in/records.jsonl", stories(3))
    assert not task().complete()


def test_a_missing_source_stops_before_any_work(tmp_path):
    with pytest.raises(JoganicError, match="does not exist"):
        Ingest(source=tmp_path / "absent", data_dir=tmp_path / "data")


def test_nothing_usable_gives_the_reasons_and_the_path(tmp_path, load_rows):
    with pytest.raises(JoganicError, match=r"records\.jsonl.*no article \(2\)"):
        load_rows([{"article": " "}, {"article": None}])
    (tmp_path / "empty").mkdir()
    with pytest.raises(JoganicError, match=r"Expected .*empty/records\.jsonl"):
        load(tmp_path / "empty")


def test_text_and_position_lose_their_blank_lines(load_rows):
    result = load_rows(
        [{"headline": "Pier\nopens", "article": "\nOne.\n \n\nTwo.\nThree.", "position": 5, "caption": " "}]
    )
    (record,) = result.records
    assert result.text(record) == "Pier opens\nOne.\nTwo.\nThree."
    assert (record.article_key, record.position, record.caption) == (digest(result.text(record)), 2, None)


def test_digests_ignore_row_order_and_location(tmp_path):
    rows = [*stories(5), {"id": "x", "article": "A."}, {"id": "x", "article": "B."}, {"article": ""}]
    first = load(write(tmp_path / "a/records.jsonl", rows))
    second = load(write(tmp_path / "b/records.jsonl", rows[::-1]))
    assert first.outcome.digests == second.outcome.digests
    assert first.records == second.records
    assert first.reasons == {"x": "duplicate id", "line 13": "no article"}


def test_ids_and_splits_hold_as_an_archive_grows_and_captions_change(load_rows):
    before = {r.sample_id: r.split for r in load_rows(stories(50)).records}
    after = load_rows([{**row, "caption": "Edited."} for row in stories(1000)]).records
    assert before.items() <= {r.sample_id: r.split for r in after}.items()
    assert len({(r.article_id, r.split) for r in after}) == 1000
    shares = {split: count / 2000 for split, count in Counter(r.split for r in after).items()}
    assert shares == pytest.approx({"train": 0.8, "val": 0.1, "test": 0.1}, abs=0.03)


def test_a_limit_takes_whole_articles_whatever_the_order(load_rows):
    rows = stories(40)
    few, more = load_rows(rows, limit=5), load_rows(rows, limit=12)
    random.Random(0).shuffle(rows)
    assert load_rows(rows, limit=5).records == few.records
    assert (len(few.records), len(few.texts), few.outcome.figures["beyond_limit"]) == (10, 5, 70)
    assert set(few.records) < set(more.records)


def test_bad_records_become_rejects(tmp_path):
    lines = [
        "{broken",
        '{"id": "ok", "article": "Half a pair \\ud83d and a null \\u0000."}',
        "[1]",
        '{"id": "split", "article": "A.", "split": "holdout"}',
        '{"id": "type", "article": {"a": 1}}',
        f'{{"id": "long", "article": "{"a" * (MAX_ARTICLE_CHARACTERS + 1)}"}}',
        "x" * (MAX_RECORD_BYTES + 9),
        '{"id": "cut", "artic\n',
    ]
    result = load(write(tmp_path / "records.jsonl", "\n".join(lines)))
    assert [*result.texts.values()] == ["Half a pair and a null ."]
    assert result.reasons == {
        "line 1": "not valid JSON",
        "line 3": "not a JSON object",
        "split": "unknown split",
        "type": "a value is not text",
        "long": "article too long",
        "line 7": "record too large",
        "line 8": "not valid JSON",
    }


def test_leaks_between_splits_are_noticed(load_rows):
    rows = [
        ("a", "One.", "1.jpg", "train"),
        ("b", "One.", "2.jpg", "test"),
        ("c", "Two.", "1.jpg", "val"),
        ("d", "X.", "3.jpg", "val"),
    ]
    result = load_rows([dict(zip(("id", "article", "image", "split"), row, strict=True)) for row in rows])
    articles, photos = "article in several splits", "photo in several splits"
    assert result.kinds == {("a", articles), ("b", articles), ("a", photos), ("c", photos)}


def test_supplied_facts_are_kept_and_flags_are_not(load_rows):
    rows = [{"article": "A.", "Who": ["Ana Ruiz", "Bo Li"], "when": True, "Location": "Port Ansley"}]
    (record,) = load_rows(rows).records
    assert (record.given_who, record.given_when, record.given_where) == ("Ana Ruiz, Bo Li", None, "Port Ansley")


@pytest.mark.parametrize(
    ("written", "order", "date"),
    [
        ("2019-04-09T23:00:00-0500", "auto", "2019-04-09"),
        ("Tuesday, Sept. 3rd, 2019", "auto", "2019-09-03"),
        ("25/12/19", "auto", "2019-12-25"),
        ("5/20/65", "auto", "1965-05-20"),
        ("20 Jul 63", "auto", "1963-07-20"),
        ("01.02.2024", "auto", "2024-02-01"),
        ("01/02/2024", "mdy", "2024-01-02"),
        ("01/02/2024", "dmy", "2024-02-01"),
        (43564, "auto", "2019-04-09"),
        ("01/02/2024", "auto", None),
        ("last week", "auto", None),
    ],
)
def test_a_date_is_read_or_noticed(load_rows, written, order, date):
    result = load_rows([{"article": "A.", "date": written}], date_order=order)
    assert (result.records[0].date, len(result.notices)) == (date, date is None)


def test_markup_and_credits_leave_captions(load_rows):
    body = "<p>One &amp;\ntwo.</p><figure><figcaption>Leak.</figcaption></figure><p>Three.</p>"
    rows = [{"article": body, "caption": "<b>Ana</b> &amp; Bo, aged <5.<br>At R&D day. (AP Photo/Cy Orr)"}]
    result = load_rows(rows)
    assert (result.records[0].caption, result.records[0].credit) == (
        "Ana & Bo, aged <5. At R&D day.",
        "AP Photo/Cy Orr",
    )
    assert [*result.texts.values()] == ["One & two.\nThree."]
    assert load_rows(rows, keep_credits=True).records[0].caption.endswith("(AP Photo/Cy Orr)")


def test_a_body_as_wordpress_stores_it_keeps_its_lines_and_loses_its_markup(load_rows):
    body = 'The <a href="x">AT&amp;T</a> mast.\n[caption id="1"]<img src="a.jpg"> Leak.[/caption]\nTwo.<br>Three.\nEnd.'
    result = load_rows([{"article": body, "position": 3}])
    assert [*result.texts.values()] == ["The AT&T mast.\nTwo.\nThree.\nEnd."]
    assert result.records[0].position == 3


@pytest.mark.parametrize(
    "body",
    [
        "One.\nTwo.\n<div></div>\nThree.",
        "One.<br><br>Two.\nThree.",
        "One.\n<script>\nvar x;\n</script>\n<blockquote>Two.</blockquote>\n<a\nhref='x'>Three.</a>",
        "<ul><li>One.</li><li>Two.</li></ul>Three.",
    ],
)
def test_paragraphs_survive_tags_among_lines(load_rows, body):
    assert [*load_rows([{"article": body}]).texts.values()] == ["One.\nTwo.\nThree."]


def test_a_second_credit_is_kept_too(load_rows):
    (record,) = load_rows([{"article": "A.", "caption": "The pier. (AP Photo)", "credit": "Cy Orr"}]).records
    assert record.credit == "Cy Orr; AP Photo"


def test_odd_metadata_costs_no_record(load_rows):
    result = load_rows([{"id": "a", "article": "A.", "location": {"lat": 1}, "credit": ["Ana", "Bo"]}])
    assert (len(result.records), result.kinds) == (1, {("a", "a value is not text")})


@pytest.mark.parametrize("setting", ["begin_date", "end_date", "query"])
def test_a_filter_that_would_do_nothing_is_refused(load_rows, setting):
    with pytest.raises(JoganicError, match="only with --source nyt-api"):
        load_rows(stories(1), **{setting: "2019-05-01"})


@pytest.mark.parametrize(
    ("tail", "credit"),
    [
        (" (Photo by Cy Orr/Invision/AP, File)", "Photo by Cy Orr/Invision/AP, File"),
        (" (Ansley Police via AP)", "Ansley Police via AP"),
        (" (Cy Orr)", "Cy Orr"),
        (" (file) CYRILORR/AnsleyPost", "file; CYRILORR/AnsleyPost"),
        (" Cy Orr / For The Post", "Cy Orr / For The Post"),
        (" Photo courtesy of Cy Orr", "Photo courtesy of Cy Orr"),
        (" Photo by Cy Orr on Unsplash.", "Photo by Cy Orr on Unsplash."),
        (" (Élise Roy, pool)", "Élise Roy, pool"),
        (" Credit: Cy Orr.", "Credit: Cy Orr."),
        (" REUTERS/Cy Orr", "REUTERS/Cy Orr"),
        (" (AP Photo/Cy Orr) AP Photo", "AP Photo/Cy Orr; AP Photo"),
        (" (U.S. Army photo by Sgt. Cy Orr) (Released)", "U.S. Army photo by Sgt. Cy Orr (Released)"),
        *((f" ({credit})", credit) for credit in ("AAP", "Source: NASA", "Credit Image: © Cy Orr/ZUMA Wire")),
        *((f" {credit}", credit) for credit in ("AP", "Getty Images", "EPA/CY ORR", "Supplied", "Submitted photo")),
        *((f" {credit}", credit) for credit in ("AP Photo/Cy J. Orr, File", "Cy Orr for Ansley Magazine")),
        *((f" {credit}", credit) for credit in ("REUTERS/Cy Orr TPX IMAGES OF THE DAY", "Mandatory Credit: Cy Orr")),
    ],
)
def test_credits_are_split_off(tail, credit):
    assert split_credit(f"The pier on Monday.{tail}", "") == ("The pier on Monday.", credit)


@pytest.mark.parametrize(
    "caption",
    [
        "Sen. Ana Ruiz (D., Ansley)",
        "Ana Ruiz (Far Left)",
        "Hamlet (Bo Li)",
        "Ana Ruiz (Ansley University)",
        "The ferry board (PAFB).",
        "A stack of credit cards.",
        "Photo of the pier.",
        "Ana Ruiz holds a photo by Cy Orr.",
        "A gig by Mr. Li and AC/DC",
        "The rally of the Aam Aadmi Party (AAP)",
        "Ana Ruiz sings. Bo Li for Governor",
        "Ana Ruiz spoke. She works for Reuters",
        "A reporter of the AP",
        "The finalists. Ana Ruiz and Bo Li",
        "3 of 5 Americans own a boat.",
        "Image: the ferry at dawn.",
        "The gallery opened. Photographs by Ansel Adams fill the east wing.",
        "Two views of the hotel (lobby, pool)",
    ],
)
def test_clean_captions_stay(caption):
    assert split_credit(caption, "Bo Li plays the prince.") == (caption, None)


@pytest.mark.parametrize(
    ("written", "caption"),
    [
        *((credit, None) for credit in ("(AP Photo)", "Photo: Cy Orr", "Cy Orr/Getty Images", "Getty Images")),
        *(
            (f"{label} Ana Ruiz rows.", "Ana Ruiz rows.")
            for label in ("2 of 4 |", "Photo 2 of 4", "Image:", "Caption:")
        ),
        ("Ana Ruiz / Getty Images", "Ana Ruiz"),
        ("3 of 5 Americans row.", "3 of 5 Americans row."),
    ],
)
def test_a_credit_or_a_label_is_no_caption(load_rows, written, caption):
    assert load_rows([{"article": "Ana Ruiz rows", "image": "a.jpg", "caption": written}]).records[0].caption == caption


@given(st.text(), st.text())
def test_normalising_twice_changes_nothing(headline, body):
    text = prepare_article(headline, body, plain=True).text
    assert prepare_article(None, text, plain=True).text == text
    assert all(line and line == line.strip() for line in text.splitlines())
