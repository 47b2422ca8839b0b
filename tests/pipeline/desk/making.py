"""Invented photos, stories and sheets for the desk's tests."""

import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from pipeline.desk.spreadsheet import read_rows
from pipeline.photos.originals import read_original
from tests.pages import downloaded
from tests.pipeline.photos.making import encoded, exiftool, tagged

STORY = (
    "Mayor Ada Lund opened the new ferry terminal in Ansley on Monday.\n"
    "The terminal replaces a wooden landing that was damaged in a flood two years ago.\n"
    "Bo Poe, the harbor master, said that the first crossing was full.\n"
    "Councilman David Orr voted against the project, which cost twice its budget."
)
OTHER_STORY = "The library will stop charging fines next month, its board has decided."


def picture(seed, size=(48, 32), brightness=1.0):
    """A JPEG that is unlike those of other seeds."""
    cells = np.random.default_rng(seed).integers(30, 200, (6, 8, 3), np.uint8)
    image = Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)
    return encoded(ImageEnhance.Brightness(image).enhance(brightness))


def photo(path, seed, *tags, **options):
    return tagged(path, *tags, content=picture(seed, **options))


def pixels(path):
    with Image.open(path) as image:
        return image.tobytes()


def row_of(path, caption, **cells):
    """A row as the desk would have written it, with a caption."""
    key = read_original(path).picture()
    row = {"id": f"desk-{key}", "image": str(path), "caption": caption, "picture_key": key}
    return row | {"article_id": "story-1", "article": STORY} | cells


def write_sheet(path, rows, encoding="utf-8-sig", **dialect):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, columns, **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def cells_of(sheet):
    return [row.cells for row in read_rows(sheet)]


def tags_of(path):
    (tags,) = json.loads(exiftool(path, "-json", "-G1", "-a", "-struct", "--File:all", "--System:all"))
    return {name: value for name, value in tags.items() if ":" in name and not name.startswith("ExifTool")}


def caption_in(path):
    return read_original(path).metadata.description


class Page:
    """The review page, worked as an editor would."""

    def __init__(self, driver, path, downloads):
        self.driver = driver
        self.path = path
        self.downloads = downloads

    def open(self):
        self.driver.get("about:blank")
        self.driver.get(self.path.as_uri())
        return self

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def __getitem__(self, element_id):
        return self.driver.find_element(By.ID, element_id)

    def text(self, element_id):
        return self.driver.execute_script(
            "const box = byId(arguments[0]); return box.value || box.textContent", element_id
        )

    def press(self, *keys, holding=None):
        actions = ActionChains(self.driver, duration=0)
        if holding:
            actions.key_down(holding).send_keys(*keys).key_up(holding)
        else:
            actions.send_keys(*keys)
        actions.perform()

    def click(self, label):
        self.driver.find_element(By.XPATH, f'//button[contains(., "{label}")]').click()

    def key_for(self, label):
        """Return the number that the question shows beside an answer."""
        return self.driver.find_element(By.XPATH, f'//*[@id="question"]//button[contains(., "{label}")]/kbd').text

    def go_to(self, name):
        self.driver.execute_script("document.querySelector(`#strip [title='${arguments[0]}']`).click()", name)

    def write(self, caption):
        """Replace the caption, and leave its box."""
        self.press("e")
        self.press("a", holding=Keys.CONTROL)
        self.driver.execute_cdp_cmd("Input.insertText", {"text": caption})
        self.press(Keys.ESCAPE)

    def approve(self, caption):
        self.write(caption)
        self.press(Keys.ENTER)

    def downloaded(self):
        """Wait for the sheet that is being saved, and move it out of the way of the next."""
        (sheet,) = downloaded(self.driver, self.downloads)
        folder = self.path.parents[1] / "far" / "Downloads"
        folder.mkdir(parents=True, exist_ok=True)
        return sheet.replace(folder / sheet.name)

    def save(self):
        self.press("s", holding=Keys.CONTROL)
        return self.downloaded()

    def approved(self):
        """Save the sheet, and return its captions by the photo's name."""
        return {Path(row["image"]).name: row["caption"] for row in cells_of(self.save()) if row["caption"]}
