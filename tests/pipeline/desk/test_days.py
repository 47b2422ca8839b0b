"""Random days at the desk. A caption is embedded only if it was approved for those pixels, and none is ever lost."""

import csv
import itertools
import json
import os
import random
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from pipeline.desk.adding import add
from pipeline.desk.finishing import finish
from tests.pipeline.desk.making import STORY, caption_in, cells_of, photo, pixels, write_sheet
from warehouse.errors import JoganicError


class Killed(BaseException):
    pass


@dataclass
class Shot:
    """A photo of the shoot, as the editor thinks of it."""

    path: Path
    seed: int
    on_page: tuple[str, bytes] | None = None  # its name and pixels when the desk last ran
    approved: tuple[bytes, str] | None = None  # the pixels and the caption that stand approved


class Day:
    def __init__(self, seed, folder, run_desk, page):
        self.random = random.Random(seed)
        self.numbers = itertools.count(10)
        self.folder = folder
        self.run_desk = run_desk
        self.page = page
        self.shots = [Shot(folder / "photos" / f"{name}.jpg", seed) for seed, name in enumerate("abc")]
        self.ever_approved = set()
        self.written = 0
        self.run()

    def shown_shot(self):
        shot = self.random.choice([shot for shot in self.shots if shot.on_page])
        self.page.go_to(shot.on_page[0])
        return shot

    def standing(self):
        """Return the shots whose approval is for the pixels that the page shows."""
        return [shot for shot in self.shots if shot.approved and shot.approved[0] == shot.on_page[1]]

    def run(self):
        self.run_desk()
        self.shots = [shot for shot in self.shots if shot.path.exists() and shot.seed is not None]
        for shot in self.shots:
            shot.on_page = (shot.path.name, pixels(shot.path))
        self.reload()

    def reload(self):
        self.page.open()
        assert self.page.approved() == {shot.on_page[0]: shot.approved[1] for shot in self.standing()}
        within_reach = self.page.text("orphans")
        for shot in self.shots:
            if shot.on_page:
                self.page.go_to(shot.on_page[0])
                within_reach += self.page.text("caption") + self.page.text("others")
        assert [caption for _, caption in self.ever_approved if caption not in within_reach] == []

    def approve(self):
        shot = self.shown_shot()
        shot.approved = (shot.on_page[1], f"Approved caption {next(self.numbers)}.")
        self.ever_approved.add(shot.approved)
        self.page.approve(shot.approved[1])

    def edit(self):
        self.shown_shot().approved = None
        self.page.write(f"Unapproved wording {next(self.numbers)}.")

    def choose_and_undo(self):
        self.shown_shot().approved = None
        self.page.click("David Orr")
        self.page.press("z", holding=Keys.CONTROL)

    def write_in_the_desk_s_sheet(self):
        self.run()
        shot = self.random.choice(self.shots)
        shot.approved = (shot.on_page[1], f"Approved in the sheet {next(self.numbers)}.")
        self.ever_approved.add(shot.approved)
        rows = cells_of(self.folder / "today" / "drafts.csv")
        next(row for row in rows if row["image"].endswith(shot.path.name))["caption"] = shot.approved[1]
        write_sheet(self.folder / "today" / "drafts.csv", self.random.sample(rows, len(rows)))
        self.run()

    def correct_the_story(self):
        (self.folder / "story.txt").write_text(STORY.replace("two", str(next(self.numbers))))
        self.run()

    def add_a_photo(self):
        seed = next(self.numbers)
        self.shots.append(Shot(photo(self.folder / "photos" / f"{seed}.jpg", seed), seed))

    def present_shot(self):
        return self.random.choice([shot for shot in self.shots if shot.seed is not None])

    def retone(self):
        shot = self.present_shot()
        photo(shot.path, shot.seed, brightness=self.random.uniform(0.8, 1.2))

    def replace(self):
        shot = self.present_shot()
        shot.seed = None
        seed = next(self.numbers)
        self.shots.append(Shot(photo(shot.path, seed), seed))

    def rename(self):
        self.run()  # A photo that is both renamed and re-toned between two runs is a new one to the desk.
        shot = self.present_shot()
        shot.path = shot.path.rename(shot.path.with_stem(str(next(self.numbers))))
        self.run()

    def sorted_sheet(self):
        """Save the page's sheet, and sort it with its header among the rows."""
        sheet = self.page.save()
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = sorted(csv.reader(file), key=lambda row: row[self.random.choice([0, 4])].lower())
        with sheet.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return sheet

    def at_hand(self):
        return {shot.approved for shot in self.standing() if shot.approved[0] == pixels(shot.path)}

    def copies(self):
        return {(pixels(path), caption_in(path)) for path in (self.folder / "out").glob("*.jpg")}

    def archived(self):
        records = self.folder / "archive" / "added" / "records.jsonl"
        lines = map(json.loads, records.read_text().splitlines()) if records.exists() else ()
        return {(pixels(self.folder / "archive" / line["image"]), line["caption"]) for line in lines}

    def finish(self):
        outcomes = []
        with suppress(JoganicError if not self.standing() else ()):
            outcomes = finish(self.sorted_sheet(), self.folder / "out", data_dir=self.folder)
        # A new picture waits while the copy of the one that it replaced has its name.
        blocked = [
            self.folder / "out" / Path(row.image).name for row in outcomes if "another picture" in str(row.reason)
        ]
        assert len(self.at_hand() - self.copies()) == len(blocked)
        for path in blocked:
            path.unlink()
        withdrawn = {shot.on_page[1] for shot in self.shots if shot.on_page and shot not in self.standing()}
        assert withdrawn.isdisjoint(copy_pixels for copy_pixels, _ in self.copies())
        self.written += len(self.copies())

    def add(self):
        with suppress(JoganicError if not self.standing() else ()):
            add(self.sorted_sheet(), self.folder / "archive", data_dir=self.folder)
        archived = self.archived()
        assert self.at_hand() <= archived
        assert len(dict(archived)) == len(archived), "a picture has one caption"

    def kill(self):
        """Stop a command at one of its renames, with no cleaning up, and then give it again."""
        command = self.random.choice([self.run, self.finish, self.add])
        renames_left = itertools.count(self.random.randrange(4), -1)

        def replace(path, target):
            if not path.is_relative_to(self.page.downloads) and next(renames_left) <= 0:
                patch.setattr(Path, "unlink", lambda *arguments, **keywords: None)
                raise Killed
            os.replace(path, target)  # noqa: PTH105
            return Path(target)

        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", replace)
            command()
        self.check()
        command()

    def check(self):
        assert self.copies() | self.archived() <= self.ever_approved


STEPS = [
    *[Day.approve] * 5,
    *(Day.edit, Day.choose_and_undo, Day.reload, Day.run, Day.write_in_the_desk_s_sheet, Day.correct_the_story),
    *(Day.add_a_photo, Day.retone, Day.replace, Day.rename, Day.kill, Day.kill, Day.finish, Day.add),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DESK_DAYS", 1))))
def test_a_random_day(tmp_path, run_desk, page, needs_exiftool, seed):
    day = Day(seed, tmp_path, run_desk, page)
    for step in [*day.random.sample(STEPS, len(STEPS)), Day.run, Day.approve, Day.finish, Day.finish, Day.add]:
        step(day)
        day.check()
    assert day.written and day.archived()
