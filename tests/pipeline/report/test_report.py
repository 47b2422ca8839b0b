import pytest
from hypothesis import given
from hypothesis import strategies as st
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from pipeline.drafting.text_decoder import TextDecoder, Written
from pipeline.report.gallery import pieces
from pipeline.report.name_bias import bias_tables
from tests.building import stories
from tests.pages import MARKUP, assert_fits_and_is_inert, find

ARTICLE = f"The harbour was quiet.\nMaria Lopez opened the bridge in Chicago on Monday.\n{MARKUP}"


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
    draft = Written(f"😀 Maria Lopez walks in Denver. {MARKUP}", -1.0, True)
    monkeypatch.setattr(TextDecoder, "search", lambda self, prompt, openings: [draft] * len(openings))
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


def test_the_report_is_redone_only_when_there_is_news(desk):
    assert desk.build("Report", report_templates="") == {"Report": 4}
    assert desk.build("Report", report_templates="") == {}
    other = desk.task("TrainDecoder", seed=1)
    desk.build(seed=1)
    assert desk.build("Report", report_templates="") == {"Report": 4}
    assert other.result.details.run in desk.task("Report").document.read_text()


def test_photos_without_captions_get_a_report(desk):
    desk.write([{**record, "caption": None} for record in desk.records()[:2]])
    assert desk.build("Report", run="tiny")["Report"] == 2


spans = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5)).map(lambda pair: (pair[0], sum(pair))), max_size=5)


@given(st.text(max_size=20), spans, spans)
def test_colouring_keeps_every_character(text, names, verbs):
    assert "".join(piece[0] for piece in pieces(text, [(*span, ["who"]) for span in names], verbs)) == text


def test_a_model_that_always_names_the_mayor_is_caught():
    tables = bias_tables([{"Mayor"}] * 10 + [{"Ann"}], [({"Mayor"}, {name}) for name in ("Mayor", "Ann", "Bo", "Cy")])
    assert tables["By frequency"][1:] == [
        ["None", "0", "2", "0.00", "0.0"],
        ["1 or 2", "0", "1", "0.00", "0.0"],
        ["10 to 99", "4", "1", "4.00", "100.0"],
    ]
    assert tables["Most over-produced"][1:] == [["Mayor", "10", "4", "1"]]
