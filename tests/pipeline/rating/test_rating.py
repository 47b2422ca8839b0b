"""Every rating here is synthetic."""

import csv
import json
from pathlib import Path

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from pipeline.pages import write_page
from pipeline.rating.answers import read_ratings
from pipeline.rating.results import agreement
from pipeline.rating.survey import QUESTIONS
from tasks.cli import main
from tests.pages import MARKUP, assert_fits_and_is_inert, downloaded, find
from warehouse.tables.schemas import RATINGS, SurveyFolder


def survey(desk, folder, *more):
    assert desk.command("survey", folder, "tiny", "headline", "--photos", "4", *more) == 0
    return SurveyFolder(folder), json.loads(SurveyFolder(folder).key.read_text())


def save(path, rows, **dialect):
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([["survey", "rater", "item", "image", "article", "sentence"], *rows])
    return str(path)


def test_a_rater_can_stop_come_back_and_save(desk, browser, tmp_path):
    marked = {"caption": MARKUP, "headline": f"News {MARKUP}"}
    desk.write([row | marked if row["split"] == "test" else row for row in desk.records()])
    desk.build()
    folder, key = survey(desk, tmp_path / "survey")
    assert not any(system in folder.page.read_text() for system in (key["systems"][1], "published", "tiny"))
    browser.get(folder.page.as_uri())
    find(browser, "#rater")[0].send_keys('=Al "x"', Keys.ENTER)
    assert_fits_and_is_inert(browser)
    assert MARKUP in [each.text for each in find(browser, "blockquote")]
    for group in find(browser, "fieldset"):
        find(group, "input")[0].send_keys(Keys.SPACE, Keys.ARROW_DOWN)
    find(browser, "#next")[0].click()
    find(browser, "fieldset input")[3].click()

    browser.refresh()
    assert (find(browser, "#place")[0].text, find(browser, "#progress")[0].text) == (
        "Photo 2 of 4",
        "3 of 12 captions rated.",
    )
    find(browser, "#save")[0].click()
    (saved,) = downloaded(browser, tmp_path / "saved")
    assert '"\'=Al ""x"""' in saved.read_text()
    assert main(["ratings", str(folder.path), str(saved)]) == 0
    assert sorted((each.rater, each.value) for each in RATINGS.read(folder.path)) == [('=al "x"', 2)] * 9 + [
        ('=al "x"', 4)
    ]


def test_tabs_share_one_raters_answers_and_never_anothers(desk, browser, tmp_path):
    folder, key = survey(desk, tmp_path / "survey")

    def tab(name):
        browser.switch_to.new_window("tab")
        browser.get(folder.page.as_uri())
        assert not find(browser, "#work")[0].is_displayed(), "no one opens on another's work"
        find(browser, "#rater")[0].send_keys(name, Keys.ENTER)
        return browser.current_window_handle

    def rate(skip=0):
        browser.execute_script("arguments[0].forEach(x => x.click())", find(browser, "fieldset [value='2']")[skip:])

    def progress():
        return find(browser, "#progress")[0].text

    first = tab("Cy")
    rate()
    tab(" cy")
    WebDriverWait(browser, 20, 0.02).until(lambda _: progress() == "3 of 12 captions rated.")
    for _ in range(2):
        rate()
        find(browser, "#next")[0].click()
    rate(skip=1)
    assert find(browser, ".skipped") == find(browser, "fieldset")[:1]
    rate()
    in_view = "const box = arguments[0].getBoundingClientRect(); return box.top >= 0 && box.bottom <= innerHeight"
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")
    assert progress().endswith("Finished: now save.") and browser.execute_script(in_view, find(browser, "#save")[0])

    tab("Bo")
    assert progress() == "0 of 12 captions rated."
    rate()
    browser.switch_to.window(first)
    WebDriverWait(browser, 20, 0.02).until(lambda _: progress().startswith("12 of 12"))  # Tabs hear of changes late.
    find(browser, "#save")[0].click()
    (saved,) = downloaded(browser, tmp_path / "saved")
    assert len(saved.read_text().splitlines()) == 1 + len(key["items"])
    browser.refresh()
    assert find(browser, "#rater")[0].get_property("value") == "Cy" and progress().startswith("12 of 12")


@pytest.fixture
def page(browser, tmp_path):
    """Ann has begun a survey of one photo with two captions."""
    captions = [{"item": item, "text": "A boat."} for item in ("c1", "c2")]
    photos = [{"image": "data:,", "headline": "Boats", "story": "A boat came.", "captions": captions}]
    write_page(tmp_path / "rate.html", "rating", survey={"id": "s1", "questions": QUESTIONS, "photos": photos})
    browser.get((tmp_path / "rate.html").as_uri())
    find(browser, "#rater")[0].send_keys("Ann", Keys.ENTER)
    return browser


def answer(page, value, count=6):
    page.execute_script("arguments[0].forEach(x => x.click())", find(page, f"fieldset [value='{value}']")[:count])


def saved_files(page, folder, count):
    find(page, "#save")[0].click()
    return downloaded(page, folder / "saved", count)


def read(paths):
    items = {item: {"sample_id": "s", "article_id": "a", "systems": [item]} for item in ("c1", "c2")}
    ratings, rejects = read_ratings(paths, {"survey": "s1", "items": items}, "")
    return [(rating.rater, rating.value) for rating in ratings], [reject.reason for reject in rejects]


def test_a_correction_wins_whatever_the_order_of_the_files_and_with_the_storage_full(page, tmp_path):
    answer(page, 2)
    saved_files(page, tmp_path, 1)
    page.execute_script("Storage.prototype.setItem = () => { throw new DOMException('full', 'QuotaExceededError') }")
    answer(page, 4, count=2)
    assert find(page, "#no-storage")[0].is_displayed()
    assert find(page, ".bar")[0].size["height"] < 70, "the bar takes under a tenth of a phone's screen"
    files = saved_files(page, tmp_path, 2)
    assert [path.name for path in files] == ["ratings-Ann (1).csv", "ratings-Ann.csv"]
    for order in (files, files[::-1]):
        ratings, reasons = read(order)
        assert ratings == [("ann", 4)] * 2 + [("ann", 2)] * 4 and len(reasons) == 2


def test_the_order_of_the_ratings_does_not_depend_on_their_times(tmp_path):
    path = tmp_path / "ratings.csv"
    for first, second in ("12", "21"):
        path.write_text(
            "survey,rater,item,image,article,sentence,time\n"
            f"s1,Ann,c2,4,,,2024-03-05T10:00:0{first}Z\ns1,Ann,c1,1,2,3,2024-03-05T10:00:0{second}Z\n"
        )
        assert read([path]) == ([("ann", 1), ("ann", 2), ("ann", 3), ("ann", 4)], [])


def test_a_corrected_name_keeps_its_answers_and_nothing_empty_is_saved(page, tmp_path):
    answer(page, 3)
    (button,) = find(page, "#save")
    enabled_colour = button.value_of_css_property("background-color")
    find(page, "#rater")[0].send_keys("e", Keys.ENTER)
    assert not button.is_enabled() and button.value_of_css_property("background-color") != enabled_colour
    assert "“Ann”" in find(page, "#former")[0].text
    find(page, "#claim")[0].click()
    page.refresh()
    assert read(saved_files(page, tmp_path, 1)) == ([("anne", 3)] * 6, [])
    assert read([Path(save(tmp_path / "empty.csv", []))]) == ([], ["the file holds no answer"])


def test_an_answer_in_another_tab_moves_neither_scroll_nor_focus(page):
    find(page, "fieldset:last-child input")[-1].send_keys(Keys.SPACE)
    where = "return [document.activeElement.getBoundingClientRect().top, document.activeElement.name]"
    before, first_tab, address = page.execute_script(where), page.current_window_handle, page.current_url
    page.switch_to.new_window("tab")
    page.get(address)
    find(page, "#rater")[0].send_keys("Ann", Keys.ENTER)
    answer(page, 1, count=1)
    page.switch_to.window(first_tab)
    WebDriverWait(page, 10).until(lambda _: len(find(page, ":checked")) == 2)
    assert page.execute_script(where) == [pytest.approx(before[0], abs=3), "c2 sentence"]


def test_two_mistakes_get_the_right_advice(desk, tmp_path, capsys):
    folder, _ = survey(desk, tmp_path / "survey")
    assert main(["ratings", str(folder.path), str(tmp_path / "mistyped.csv")]) == 1
    assert "64 MB" not in (message := capsys.readouterr().err) and "mistyped.csv" in message
    desk.write([{**row, "caption": None} for row in desk.records()])
    desk.build("GenerateCaptions", run="tiny", allow_shrink=True)
    assert desk.command("survey", tmp_path / "other", "tiny") == 1
    assert "--photos" not in (message := capsys.readouterr().err) and "published caption" in message


def test_ratings_become_table_4(desk, tmp_path, capsys):
    folder, key = survey(desk, tmp_path / "survey")
    places = {list(key["items"]).index(item) % 3 for item, of in key["items"].items() if "published" in of["systems"]}
    assert len(places) > 1, "the order is shuffled"
    worth = {"published": 4, "headline": 2}

    def rows(rater, sentence):
        return [
            [key["survey"], rater, item, worth.get(of["systems"][0], 1), 3, sentence]
            for item, of in key["items"].items()
        ]

    bad = [
        ["s0", "b", "c1", 1, 1, 1],
        [key["survey"], "b", "c99", 1, 1, 1],
        [key["survey"], "b", "c1", 5, 1, 1],
        ["cut"],
    ]
    first = save(tmp_path / "a.csv", rows("a", 1))
    assert (
        main(
            ["ratings", str(folder.path), first, first, save(tmp_path / "b.csv", rows("b", "2,0") + bad, delimiter=";")]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert "| `published` | 4 | 4.00 (4.00 to 4.00) | 3.00 (3.00 to 3.00) | 1.50 (1.50 to 1.50) |" in printed
    assert "| `headline` | 4 | 2.00 " in printed
    assert "| image | 12 | 1.00 | 1.00 |\n| article | 12 | - | 1.00 |\n| sentence | 12 | -0.92 | 0.00 |" in printed
    assert len(folder.rejects.read_text().splitlines()) == 1 + len(bad)
    assert folder.violins.read_bytes().startswith(b"\x89PNG")

    changed = save(tmp_path / "c.csv", [[key["survey"], "A", "c1", "", 1, ""]])
    assert main(["ratings", str(folder.path), first, changed]) == 0
    assert [each.value for each in RATINGS.read(folder.path) if (each.item, each.question) == ("c1", "article")] == [1]
    assert "replaced" in folder.rejects.read_text()
    assert main(["ratings", str(folder.path), str(folder.page)]) == 1
    assert desk.command("survey", folder.path, "tiny", "--photos", "4") == 1, "the key is never replaced"


def test_alpha_is_that_of_krippendorffs_example():
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert agreement([list(map(int, unit)) for unit in units], 5)[0] == pytest.approx(0.815, abs=5e-4)
    assert agreement([[1], [2]]) == (None, None)


def test_drafts_of_another_source_with_the_same_ids_are_refused(desk, tmp_path):
    desk.write([{**row, "caption": "Another photo."} for row in desk.records()])
    desk.build("BuildFeatures")
    assert desk.command("survey", tmp_path / "survey", "tiny", "--photos", "1") == 1
