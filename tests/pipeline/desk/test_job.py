"""From a story to captioned photos and back into the archive. All names here are invented."""

import csv
import re

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from pipeline.desk.adding import add
from pipeline.desk.finishing import finish
from pipeline.desk.job import desk as draft
from pipeline.desk.spreadsheet import read_rows
from tasks.cli import main
from tests.pages import MARKUP, assert_fits_and_is_inert, find
from tests.pipeline.photos.making import exiftool, grey, tagged
from warehouse.errors import JoganicError
from warehouse.hashing import stamp

pytestmark = pytest.mark.usefixtures("needs_exiftool")
STORY = (
    f"=1+1 is what it cost.\nMayor Maria Lopez opened the terminal {MARKUP}.\nDavid Chen, the harbor master, said so."
)
TAGS = ("-PersonInImage=Maria Lopez", "-XMP:City=Tulsa", "-XMP:State=Oklahoma", "-XMP:DateCreated=2024:11:05")
DRAFT = "in Tulsa, Okla., on Tuesday, Nov. 5, 2024. (Mia Ott)"


def handed_over(folder):
    (folder / "story.txt").write_text(STORY, encoding="utf-8")
    tagged(folder / "photos" / "a.jpg", *TAGS, "-XMP:Creator=Mia Ott")
    tagged(folder / "photos" / "b.jpg", content=grey(200))
    tagged(folder / "photos" / "c.jpg", content=b"Not a photo")
    return folder / "story.txt", folder / "photos"


@pytest.fixture(scope="module")
def first_day(tmp_path_factory, siglip):
    folder = tmp_path_factory.mktemp("first_day")
    flags = ["--date-style=ap", "--place-style=ap", "--credit-style=({creator})", "--spacy-model=en_core_web_sm"]
    flags.append("--vision-model=none")
    paths = [f"--out={folder / 'out'}", f"--data-dir={folder / 'data'}", f"--image-weights={siglip}"]
    assert main(["desk", *map(str, handed_over(folder)), *flags, *paths, "--headline", f"@{MARKUP}"]) == 0
    return folder


def saved_by(browser, folder):
    find(browser, "#save")[0].click()
    WebDriverWait(browser, 30, 0.05).until(lambda _: (folder / "saved" / "drafts.csv").exists())
    return (folder / "saved" / "drafts.csv").replace(folder / "drafts.csv")


def test_it_drafts_with_no_archive(first_day):
    first, second, third = (row for _, row in read_rows(first_day / "out" / "drafts.csv"))
    assert first["draft"].startswith("Mayor Maria Lopez ") and first["draft"].endswith(DRAFT)
    assert "Fill in [date]" in second["check"] and second["image"].endswith("b.jpg")
    assert not third["draft"] and "not an image" in third["check"]
    assert {(row["run"], row["caption"]) for row in (first, second, third)} == {("rules", "")}
    assert not (first_day / "data").exists()


def test_an_editor_corrects_reloads_saves_and_finishes(first_day, browser, tmp_path):
    browser.get((first_day / "out" / "review.html").as_uri())
    assert [each.text[:5] for each in find(browser, ".photo h2")] == ["c.jpg", "b.jpg", "a.jpg"]
    assert saved_by(browser, tmp_path).read_bytes() == (first_day / "out" / "drafts.csv").read_bytes()
    assert re.sub("<script>.*</script>", "", MARKUP) in find(browser, ".sources")[1].text  # a script is no text
    assert_fits_and_is_inert(browser)

    find(browser, "textarea")[1].send_keys(Keys.CONTROL, Keys.HOME)
    find(browser, "button[value='David Chen']")[1].click()
    first_tab = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get((first_day / "out" / "review.html").as_uri())
    box = find(browser, "textarea")[0]
    box.send_keys(Keys.CONTROL, "a")
    box.send_keys("=The quay on [date].")
    assert not find(browser, ".photo input")[0].is_enabled()
    box.send_keys(Keys.ALT, "b")
    box.send_keys("Friday")
    box.send_keys(Keys.CONTROL, Keys.ENTER)
    assert browser.switch_to.active_element.get_attribute("id") == "save"
    browser.switch_to.window(first_tab)
    browser.refresh()
    assert find(browser, "#progress")[0].text == "2 of 2 checked. Now save."

    sheet = saved_by(browser, tmp_path)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    *done, _ = finish(sheet, tmp_path / "done", data_dir=tmp_path)
    swapped, typed = (exiftool(each.path, "-b", "-XMP:Description").decode() for each in done)
    assert swapped.startswith("David Chen, the harbor master, ") and swapped.endswith(DRAFT) and "Mayor" not in swapped
    assert typed == "=The quay on Friday."


def checked(sheet, *captions):
    rows = [row | {"caption": caption} for (_, row), caption in zip(read_rows(sheet), captions, strict=False)]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return sheet


def test_a_run_drafts_and_the_corrections_join_its_archive(desk, tmp_path):
    before, count = {path: stamp(path) for path in desk.folder.rglob("*")}, len(desk.samples())
    given = (*handed_over(tmp_path), tmp_path / "out")
    first, *_ = draft(*given, run="tiny", data_dir=desk.data.root, vision_model="none")
    assert first.run.startswith("tiny-") and first.drafts[0].caption.startswith("Mayor Maria Lopez ")
    assert {path: stamp(path) for path in desk.folder.rglob("*")} == before

    for caption in ("Maria Lopez smiles.", "Maria Lopez waves."):
        sheet = checked(tmp_path / "out" / "drafts.csv", caption, "")
        assert desk.command("add", sheet, "--source", desk.source) == 0
    with pytest.raises(JoganicError, match="holds captions"):
        draft(*given, data_dir=desk.data.root)
    assert desk.build("BuildFeatures")["EncodeArticles"] == 1
    samples = desk.samples()
    assert len(samples) == count + 1 and stamp(desk.source) == before[desk.source]
    assert samples[first.id].caption == "Maria Lopez waves." and "Maria Lopez" in samples[first.id].photo_people


def test_an_archive_s_own_drafts_are_finished_and_take_their_records_places(desk, tmp_path):
    desk.write([*desk.records(), {"article": "The ferry is back.", "image": desk.records()[0]["image"]}])
    desk.build("GenerateCaptions")
    assert desk.command("drafts", "--csv", sheet := tmp_path / "drafts.csv") == 0
    assert desk.command("finish", checked(sheet, "A ferry."), "--out", tmp_path / "out") == 0
    assert desk.command("add", sheet, "--source", desk.source.parent) == 0
    before = desk.samples().keys()
    assert desk.build("BuildFeatures")["Ingest"] == len(before)
    assert desk.samples().keys() == before and all(each.caption for each in desk.samples().values())


def test_a_new_folder_becomes_an_archive(first_day, desk, tmp_path):
    (sheet := tmp_path / "drafts.csv").write_bytes((first_day / "out" / "drafts.csv").read_bytes())
    for captions in (["One.", ""], ["", "Two."]):
        assert not any(each.failed for each in add(checked(sheet, *captions), tmp_path / "archive", data_dir=tmp_path))
    assert desk.build("DownloadImages", source=tmp_path / "archive") == {"Ingest": 2, "DownloadImages": 2}
