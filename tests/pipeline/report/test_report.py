import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from pipeline.report.gallery import Mark, pieces
from pipeline.report.tables import bias_tables
from pipeline.writers.brief import Written
from pipeline.writers.decoder import DecoderWriter
from tests.building import stories
from tests.pages import MARKUP, assert_fits_and_is_inert, find

ARTICLE = (
    f"The harbour was quiet, says our source Whitlock.\nMaria Lopez opened the bridge in Chicago on Monday.\n{MARKUP}"
)


@pytest.fixture
def page(desk, browser, monkeypatch):
    """A report on 28 test photos, whose drafts are scripted: a trained `tiny` writes no names."""
    extra = [
        {
            **record,
            "split": "test",
            "article": ARTICLE,
            "article_id": "bridge",
            "headline": MARKUP,
            "caption": f"{MARKUP} {n}",
        }
        for n, record in enumerate(stories(12, 10))
    ]
    extra[-1]["caption"] = "Maria Lopez walks in Denver."
    desk.write(extra + desk.records())
    draft = Written(f"😀 Maria Lopez walks in Denver. {MARKUP}", (), -1.0)
    monkeypatch.setattr(DecoderWriter, "write", lambda self, briefs, count: [[draft]] * len(briefs))
    assert desk.build("Report", max_caption_tokens=13)["Report"] == 28
    browser.get(desk.task("Report").document.as_uri())
    return browser


def test_the_report_in_a_browser(page):
    def control(name):
        return find(page, f"[name={name}]")[0]

    def count():
        return find(page, "#count")[0].text

    assert_fits_and_is_inert(page)
    assert all(word in find(page, "main")[0].text for word in ("headline", "GoodNews", "93", "Most over-produced"))
    card = find(page, ".card")[0]
    assert [term.text.split(" · ")[0] for term in find(card, "dt")] == [
        "published",
        "auto",
        "oracle",
        "who+context",
        "who+when+where+context",
    ]
    assert find(card, "h3")[0].text == MARKUP
    published, drafted = (each.text for each in find(card, "dd")[:2])
    assert (published.rstrip("0123456789"), drafted) == (f"{MARKUP} ", f"😀 Maria Lopez walks in Denver. {MARKUP}")

    draft = find(card, "dd")[1]
    name, place, verb = (find(draft, kind)[0] for kind in (".who", ".where", ".context"))
    assert (name.text, place.text, verb.text) == ("Maria Lopez", "Denver", "walks")
    assert page.execute_script("return getComputedStyle(arguments[0], '::after').content", place) == '"where ⚠"'
    name.send_keys(Keys.ENTER)
    assert find(draft, ".source")[0].text == "Maria Lopez opened the bridge in Chicago on Monday."
    place.click()
    assert find(draft, ".source")[0].text == "“Denver” is not in the article."

    assert count() == "Photos 1 to 20 of 28"
    find(page, "#next")[0].send_keys(Keys.ENTER)
    assert count() == "Photos 21 to 28 of 28"
    for order, sign in (("best", -1), ("worst", 1)):
        Select(control("order")).select_by_value(order)
        scores = [sign * int(term.text.split("CIDEr ")[1].split()[0]) for term in find(page, "dt:nth-of-type(2)")]
        assert scores == sorted(scores) and (order == "worst" or scores[0] < scores[-1])
    Select(control("show")).select_by_value("unmet")
    assert count() == "No photo matches"
    Select(control("guidance")).select_by_visible_text("who+when+where+context")
    assert count().endswith("of 28")
    control("search").send_keys(stories(1, 10)[0]["id"].upper())
    assert count() == "Photos 1 to 1 of 1"
    assert "whitlock" not in page.page_source.lower(), "it holds no sentence that it does not show"


def test_checks_can_be_filtered_and_a_worked_out_date_is_explained(desk, browser):
    desk.build("Report", report_templates="")
    document = desk.task("Report").document
    # The page's data is edited so that only the first photo has a check, and a date that was worked out.
    text = re.sub(r'"checks":"(\\.|[^"])*"', '"checks":null', document.read_text())
    text = text.replace('"checks":null', '"checks":"It may be cut off"', 1)
    text = text.replace('"drafts":[[[', '"drafts":[[["May 3","when","date"],[', 1)
    edited = desk.data.root / "edited.html"
    edited.write_text(text)
    browser.get(edited.as_uri())
    Select(find(browser, "[name=show]")[0]).select_by_value("checks")
    (card,) = find(browser, ".card")
    find(card, "[role=button]")[0].click()
    assert "It may be cut off" in card.text and "“May 3” was worked out from the date" in card.text


def test_the_report_is_redone_only_when_there_is_news(desk):
    assert desk.build("Report", report_templates="") == {"Report": 4}
    assert desk.build("Report", report_templates="") == {}
    other = desk.task("TrainDecoder", seed=1)
    desk.build(seed=1)
    assert desk.build("Report", report_templates="") == {"Report": 4}
    assert other.result.details.run in desk.task("Report").document.read_text()


def test_photos_without_captions_get_a_report(desk):
    desk.write([{**record, "caption": None} for record in desk.records()[:2]])
    assert desk.build("Report", run="tiny", allow_shrink=True)["Report"] == 2


spans = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5)).map(lambda pair: (pair[0], sum(pair))), max_size=5)


@given(st.text(max_size=20), spans, spans)
def test_colouring_keeps_every_character(text, names, verbs):
    assert "".join(piece[0] for piece in pieces(text, [Mark(*span, "who") for span in names], verbs, [])) == text


def test_a_model_that_always_names_the_mayor_is_caught():
    tables = bias_tables([{"Mayor"}] * 10 + [{"Ann"}], [({"Mayor"}, {name}) for name in ("Mayor", "Ann", "Bo", "Cy")])
    assert tables["By frequency"][1:] == [
        ["None", "0", "2", "0.00", "0.0"],
        ["1 or 2", "0", "1", "0.00", "0.0"],
        ["10 to 99", "4", "1", "4.00", "100.0"],
    ]
    assert tables["Most over-produced"][1:] == [["Mayor", "10", "4", "1"]]


def rows(page, title):
    cells = "return [...arguments[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
    return page.execute_script(cells, find(page, f"[aria-label='{title}'] table")[0])


def test_help_and_changes_are_told(desk, browser):
    records = desk.records()
    records[0]["split"] = records[1]["split"] = "test"
    records[-1]["who"] = "Maria Lopez"
    desk.write(records[:2] + records[3:])
    desk.build("Report", run="tiny", report_templates="")
    browser.get((document := desk.task("Report").document).as_uri())
    warnings = " ".join(each.text for each in find(browser, "header .warning"))
    found = json.loads(document.with_suffix(".json").read_text())
    assert len(found["warnings"]) == 3 and all(each in warnings for each in found["warnings"])
    assert found["build"]["source"] == "records.jsonl" and str(desk.folder) not in json.dumps(found)
    assert [row[0].startswith("⚠") for row in rows(browser, "On this build")[1:]] == [False] * 3 + [True] * 2
    assert rows(browser, "On this build")[-1][-1] == "1 given facts; 2 seen in training"

    assert (found["build"]["lost"], found["build"]["changed"], found["against_previous"][0]["samples"]) == (1, 3, 3)
    assert "0 added, 3 changed and 1 lost" in find(browser, "main")[0].text
    others = rows(browser, "On other builds")[1:]
    assert all(re.fullmatch(r"build-\w+, \d{4}-\d\d-\d\d \d\d:\d\d UTC", row[1]) for row in others)
    assert len({tuple(row[:4]) for row in others}) == len(others) > 0
    assert "takes the headline for the caption" in find(browser, "main")[0].text

    find(browser, "summary")[0].click()
    hidden = "return Math.max(...[...document.querySelectorAll('.wide')].map(x => x.scrollWidth - x.clientWidth))"
    for width in (360, 1130, 1280, 1920):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        WebDriverWait(browser, 10).until(lambda _: browser.execute_script(hidden) == 0, f"columns hide at {width}")

    # Without the facts the scores may fall, which must not look like a worse model.
    del records[-1]["who"]
    desk.write(records[:2] + records[3:])
    desk.build("Report", run="tiny", report_templates="")
    found = json.loads(document.with_suffix(".json").read_text())
    assert any(
        each.startswith("In the build before, a who, when or where was given to 1") for each in found["warnings"]
    )
    assert {(each["samples"], each["difference"]) for each in found["against_previous"]} == {(5, 0)}
    assert any("other facts than before: 1" in each for each in found["against_previous"][0]["warnings"])


def test_the_gallery_finds_what_a_keyboard_types(desk, browser):
    records = [{**row, "id": None} for row in desk.records()]
    for row in records[-2:]:
        row["caption"] += " The Mayor’s aide, Łukasz Peña, met Bo O’Malley."
    desk.write(records)
    desk.build("Report", run="tiny", report_templates="who+when+where")
    browser.get(desk.task("Report").document.as_uri())
    name = records[-1]["image"].rpartition("/")[2]

    def search(words):
        box = find(browser, "[name=search]")[0]
        box.clear()
        box.send_keys(words)
        return [each.text for each in find(browser, ".card .file")]

    assert search(name.upper()) == [name]
    assert [len(search(words)) for words in ("Mayor's", "O'Malley", '"Lukasz Pena"', "Lukas Penny")] == [2, 2, 2, 0]
    search("Pena")
    assert all(f"no {name}: no draft" in find(browser, ".card")[0].text for name in ("who", "when", "where"))
    browser.get("about:blank")
    browser.back()
    typed = find(browser, "[name=search]")[0].get_property("value")
    WebDriverWait(browser, 10).until(lambda _: len(find(browser, ".card")) == (2 if typed else 4))
