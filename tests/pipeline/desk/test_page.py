"""The review page in Chromium. All names here are invented."""

import csv
import re
import shutil

import pytest
from selectolax.lexbor import LexborHTMLParser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from pipeline.photos.tags import xmp_packet
from tests.pages import MARKUP, assert_fits_and_is_inert
from tests.pipeline.desk.making import OTHER_STORY, STORY, cells_of, photo, write_sheet

KNOWN = {"where": "Ansley", "when": "Monday"}
SETTING = "at a podium in Ansley on Monday."


def test_six_bare_photos_take_fifteen_keys_from_the_page_to_a_sheet(run_desk, page, tmp_path):
    for seed, name in enumerate("def", 3):
        photo(tmp_path / "photos" / f"{name}.jpg", seed)
    run_desk()
    page.open()
    people = ["Ada Lund", "Bo Poe", "David Orr"] * 2
    keys = []
    for answer in [people[0], "in Ansley", "on Monday", None, *(x for name in people[1:] for x in (name, None)), None]:
        keys.append(page.key_for(answer) if answer else Keys.ENTER)
        page.press(keys[-1])
    assert len(keys) == 15
    openings = ["Mayor Ada Lund", "Bo Poe, the harbor master,", "Councilman David Orr"] * 2
    for row, opening in zip(cells_of(page.downloaded()), openings, strict=True):
        assert row["caption"].startswith(f"{opening} speaks {SETTING}")
        assert row["alt_text"] == "A woman is speaking at a podium."


def test_only_a_deliberate_act_approves_and_only_the_photo_on_screen(run_desk, page):
    run_desk(who="Ada Lund", **KNOWN)
    page.open()
    page.press(" ", "2", "e", "typed ", Keys.ENTER, Keys.ESCAPE)
    page.press("z", holding=Keys.CONTROL)
    page.click("Earlier:")
    page.press("s")
    page.press(Keys.ENTER)  # The story has scrolled the caption away, so this only brings it back.
    assert page.approved() == {}
    assert "Nothing in it is approved" in page.text("message")
    assert page.text("progress") == "0 of 3 approved"

    ActionChains(page.driver, duration=0).double_click(page["approve"]).send_keys(" ").perform()
    held = {"type": "keyDown", "key": "Enter", "autoRepeat": True}
    page.driver.execute_cdp_cmd("Input.dispatchKeyEvent", held)
    assert page.approved().keys() == {"a.jpg"}
    page.press(Keys.RIGHT)
    page.driver.refresh()
    assert page["photo"].get_attribute("alt") == page.text("name") == "c.jpg"
    page.press(Keys.ENTER)
    assert page.approved().keys() == {"a.jpg", "c.jpg"}

    page.go_to("a.jpg")
    page.press("e", "x", Keys.ESCAPE)
    page.press("z", holding=Keys.CONTROL)
    page.go_to("c.jpg")
    page.click("Withdraw")
    assert page.approved() == {}


@pytest.mark.parametrize(("width", "height"), [(1280, 400), (1280, 720), (1920, 1400)])
def test_the_story_takes_the_caption_s_place_in_any_window(run_desk, page, width, height):
    run_desk(who="Ada Lund", **KNOWN)
    page.resize(width, height)
    page.open()
    page.press("s", Keys.ENTER)
    assert page.text("progress") == "0 of 3 approved"
    page.press("s", "s", Keys.ENTER)
    assert page.text("progress") == "1 of 3 approved"

    page.driver.execute_script("byId('others').scrollIntoView()")
    page.press("s", Keys.ENTER)  # From halfway down, too, the key goes to the story.
    assert page.text("progress") == "1 of 3 approved"


def test_a_blank_whole_or_half_filled_cannot_be_approved(run_desk, page):
    run_desk()
    page.open()
    for caption in ("A ferry on [date].", "A ferry on [July 19].", "A ferry on [date", "A ferry on date].", " - "):
        page.approve(caption)
        assert (page.text("name"), page["approve"].is_enabled(), page["copy"].is_enabled()) == ("a.jpg", False, False)
    page.approve("“We thank [the mayor],” a sign says.")
    assert page.approved().keys() == {"a.jpg"}


def test_choosing_a_person_never_edits_around_the_editor_s_words(run_desk, page):
    run_desk(**KNOWN)
    page.open()
    for name in ("Bo Poe", "David Orr"):
        page.press(page.key_for(name))
    assert page.text("caption").startswith(f"Councilman David Orr speaks {SETTING}")

    page.write("Senator Ada Lund, left, talks with [name] at the site.")
    page.press(page.key_for("David Orr"))
    assert page.text("caption") == "Senator Ada Lund, left, talks with David Orr at the site."
    page.press(page.key_for("Bo Poe"))
    assert page.text("caption").startswith(f"Bo Poe, the harbor master, speaks {SETTING}")
    assert "Earlier: Senator Ada Lund, left, talks with David Orr at the site." in page.text("others")

    page.press(Keys.RIGHT)
    page.driver.find_element("css selector", "#question input").send_keys("Di Marsh", Keys.ENTER)
    assert page.text("caption").startswith(f"Di Marsh speaks {SETTING}")
    page.press(Keys.RIGHT)
    assert page.key_for("Di Marsh") == "1"


def test_a_place_date_and_event_are_set_once_for_all(run_desk, page, tmp_path):
    (tmp_path / "photos" / "c.xmp").write_bytes(xmp_packet({"photoshop:City": "Fen"}))
    run_desk(who="Ada Lund")
    page.open()
    page.press(page.key_for("in Ansley"))
    page.press("z", holding=Keys.CONTROL)
    assert "podium in [place] on [date]." in page.text("caption")
    page["where"].send_keys("Tulsa, Okla.", Keys.TAB, "Friday", Keys.TAB)
    page.go_to("a.jpg")
    assert "podium in Tulsa, Okla., on Friday. " in page.text("caption")
    page.press(Keys.ENTER)
    page["event"].send_keys("the opening", Keys.TAB)
    assert "podium during the opening in Tulsa, Okla., on Friday. " in page.text("caption")
    page["when"].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, Keys.ESCAPE)
    page.press(page.key_for("Leave it out"))
    assert re.search(r"podium during the opening in Tulsa, Okla\. [A-Z]", page.text("caption"))
    page.press(Keys.RIGHT)
    assert "podium during the opening in Fen. " in page.text("caption")
    assert "podium in Tulsa, Okla., on Friday. " in page.approved()["a.jpg"]


def test_sources_and_checks_follow_the_text(run_desk, page):
    run_desk(**KNOWN)
    page.open()
    page.press(page.key_for("Bo Poe"))
    assert "the harbor masterthe story: “Bo Poe, the harbor master, said" in page.text("sources")
    assert "speaks at a podiumthe vision model" in page.text("sources")
    page.press("e", Keys.END, " Ada Lnud and David Poe are in Tulsa.")
    assert "speaks at a podiumthe vision model" in page.text("sources")
    assert "Ada Lnud and David Poe are in Tulsa.you" in page.text("sources")
    for check in (
        "“Lnud”: the story spells it “Lund”",
        "Not in the story: Tulsa",
        "“David Poe” joins two people's names",
    ):
        assert check in page.text("checks")
    page.press(Keys.ESCAPE)
    page.write("Workers meet Ada Lund.")
    assert (page.text("checks"), page.text("sources")) == ("", "Workers meet Ada Lund.you")


def test_work_outlives_a_corrected_story_and_a_changed_picture_is_checked_again(run_desk, page, tmp_path):
    run_desk()
    page.open()
    for caption in ("First.", "Second.", "Third."):
        page.approve(caption)
    (tmp_path / "story.txt").write_text(STORY.replace("new", "rebuilt"))
    (tmp_path / "photos" / "a.jpg").rename(tmp_path / "photos" / "renamed.jpg")
    photo(tmp_path / "photos" / "b.jpg", 1, brightness=1.2)
    photo(tmp_path / "photos" / "c.jpg", 9)
    run_desk(headline="Ferry returns")
    page.open()
    assert (page.text("name"), page.text("caption")) == ("b.jpg", "Second.")
    assert "The picture has changed" in page.text("checks")
    page.go_to("c.jpg")
    assert "Earlier: Third." in page.text("others")
    assert page.approved() == {"renamed.jpg": "First."}

    (tmp_path / "story.txt").write_text(OTHER_STORY)
    run_desk()
    assert page.open().approved() == {}, "a caption is approved for one story"


def test_two_tabs_keep_each_other_s_work_and_saved_is_true(run_desk, page):
    run_desk()
    page.open().approve("First.")
    page.save()
    assert page.text("progress") == "1 of 3 approved, saved"
    first_tab = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.open().approve("Second.")
    page.driver.close()
    page.driver.switch_to.window(first_tab)
    WebDriverWait(page.driver, 30, 0.02).until(lambda _: page.text("progress") == "2 of 3 approved")
    assert page.approved() == {"a.jpg": "First.", "b.jpg": "Second."}


def test_a_sheet_has_its_story_s_name_and_can_be_loaded(run_desk, page, tmp_path):
    run_desk(headline="Ferry returns, at last")
    page.open()
    assert page.save().read_bytes() == (tmp_path / "today" / "drafts.csv").read_bytes()
    page.approve('=The "ferry"; at last.')
    page.write("Not yet approved.")
    page["alt"].send_keys(" Typed.")
    sheet = page.save()
    assert re.fullmatch(r"ferry-returns-at-last-\d{4}-\d\d-\d\d-\d{6}\.csv", sheet.name)
    before = cells_of(sheet)

    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.reader(file))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    page.driver.execute_script("localStorage.clear()")
    page.open()["load"].send_keys(str(sheet))
    WebDriverWait(page.driver, 30, 0.02).until(lambda _: "Loaded 3 of 3" in page.text("message"))
    assert cells_of(page.save()) == before


def test_what_was_written_in_the_desk_s_sheet_reaches_the_page_once(run_desk, page, tmp_path):
    run_desk()
    rows = cells_of(tmp_path / "today" / "drafts.csv")
    write_sheet(tmp_path / "today" / "drafts.csv", [rows[0] | {"caption": "From the sheet."}, *rows[1:]])
    run_desk()
    assert page.open().approved() == {"a.jpg": "From the sheet."}
    page.go_to("a.jpg")
    page.approve("From the page.")
    run_desk()
    assert page.open().approved() == {"a.jpg": "From the page."}


def test_keys_that_type_are_left_alone_and_caps_lock_does_not_matter(run_desk, page):
    run_desk(**KNOWN)
    page.open()
    before = page.text("caption")
    page.press("3", holding=Keys.ALT)
    assert page.text("caption") == before
    page.press("E", "3")
    assert page.text("caption") == before.replace("[name]", "3")
    page.press("S", holding=Keys.CONTROL)
    assert page.downloaded()


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (360, 740)])
def test_the_photo_is_large_opens_at_full_size_and_stays_beside_the_story(run_desk, page, tmp_path, width, height):
    photo(tmp_path / "photos" / "a.jpg", 0, size=(2400, 1600))
    run_desk()
    page.resize(width, height)
    page.open()
    assert page["photo"].size["width"] >= (width if width < height else width / 2)
    page.press("s")
    for element in ("photo", "story", "save"):
        assert 0 <= page.driver.execute_script(f"return byId('{element}').getBoundingClientRect().top") < height
    page.save()
    assert page.driver.find_element("tag name", "header").size["height"] < 60
    page["enlarge"].click()
    WebDriverWait(page.driver, 30, 0.02).until(lambda _: page["full-size"].size["width"] == 2400)
    page.press(Keys.ESCAPE)
    assert_fits_and_is_inert(page.driver)


def test_a_script_in_a_story_a_tag_or_a_name_stays_text(run_desk, page, tmp_path):
    name = "=<svg onload=\"document.title='run'\">.jpg"
    shutil.move(tmp_path / "photos" / "a.jpg", tmp_path / "photos" / name)
    tags = {"dc:description": MARKUP, "photoshop:Credit": "<i>", "iptcCore:AltTextAccessibility": f'="{MARKUP}'}
    (tmp_path / "photos" / f"{name}.xmp").write_bytes(xmp_packet(tags))
    (tmp_path / "story.txt").write_text(f"=1+1 is what it cost.\n{STORY} {MARKUP}")
    run_desk(headline=f"@{MARKUP}")
    page.open()
    assert (page.text("name"), MARKUP in page.text("tags"), "{{ 7*7 }}" in page.text("story")) == (name, True, True)
    page.write(f"+{MARKUP}")
    page.driver.execute_script("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
    page.click("Copy caption")
    assert page.driver.execute_script("return copied") == f"+{MARKUP}"
    page.click("Copy HTML")
    figure = LexborHTMLParser(page.driver.execute_script("return copied"))
    assert [node.tag for node in figure.css("body *")] == ["figure", "img", "figcaption", "span"]
    assert figure.css_first("figcaption").text() == f"+{MARKUP} <i>"
    assert figure.css_first("img").attributes["alt"] == f'="{MARKUP}'
    page.press(Keys.ENTER, holding=Keys.CONTROL)
    assert_fits_and_is_inert(page.driver)
    for sheet in (page.save(), tmp_path / "today" / "drafts.csv"):
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
