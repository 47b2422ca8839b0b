"""Carries ids and an editor's work from one use of the desk to the next in the same folder.

The page keeps its work in the browser under the ids of the story and the photo, and `finish` and `add` know a row by
them. So they must outlive a corrected story, a renamed file and a re-toned picture.
"""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from pipeline.desk.photos import DeskPhoto
from pipeline.desk.spreadsheet import DESK_ID, STATE_FOLDER, STORY_ID, is_same_story, read_rows, relative_image
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_bytes, digest_file

log = logging.getLogger(__name__)
Cells = dict[str, str]
_STORIES_REMEMBERED = 20
_SAME_SHOT = 0.9  # the correlation of two thumbnails above which one is taken for a re-toned version of the other
_DESK_COLUMNS = "id image check confidence headline date article_id run picture_key article".split()
_DRAFTED_COLUMNS = ("draft", "alt_text")  # The desk writes these, and the editor may change them.
PICTURE_CHANGED = "The picture has changed since this was written. Check it again"


@dataclass
class _Story:
    id: str
    text: str
    # By a photo's id: its image, picture, thumbnail in hexadecimal, and the draft and alt text that the desk gave it.
    photos: dict[str, Cells] = field(default_factory=dict)


class Memory:
    """What a folder remembers. Hold the folder's lock from making one until it is saved."""

    def __init__(self, out: Path, text: str) -> None:
        self._out = out
        self._path = out / STATE_FOLDER / "desk.json"
        try:
            stored = json.loads(self._path.read_bytes())
            stories = [_Story(**story) for story in stored["stories"]]
            self._sheet_digest = stored["sheet"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):  # The sheet is then kept as if it were edited.
            stories = []
            self._sheet_digest = ""
        known = [story for story in stories if is_same_story(story.text, text)]
        self._story = known[0] if known else _Story(STORY_ID + digest(text)[:12], text)
        self._story.text = text
        self._other_stories = [story for story in stories if story is not self._story]
        self.story_id = self._story.id

    def ids_of(self, photos: Sequence[DeskPhoto]) -> list[str]:
        """Return each photo's id: that of the same file, else of the same pixels, else of a re-toned file, else new."""

        def is_same_file(photo: DeskPhoto, known: Cells) -> bool:
            return known["image"] == relative_image(photo.path, self._out)

        rules: list[Callable[[DeskPhoto, Cells], bool]] = [
            lambda photo, known: known["picture_key"] == photo.picture and is_same_file(photo, known),
            lambda photo, known: photo.picture != "" and known["picture_key"] == photo.picture,
            lambda photo, known: is_same_file(photo, known) and _look_alike(photo.thumbnail, known["thumbnail"]),
        ]
        ids: dict[Path, str] = {}
        unclaimed = dict(self._story.photos)
        for rule in rules:
            for photo in photos:
                matches = (photo_id for photo_id, known in unclaimed.items() if rule(photo, known))
                match = None if photo.path in ids else next(matches, None)
                if match:
                    ids[photo.path] = match
                    del unclaimed[match]
        for photo in photos:
            if photo.path not in ids:
                # The same photo gets the same id in another folder too, unless that id is taken here.
                photo_id = DESK_ID + digest(photo.path.name, photo.picture)[:12]
                while photo_id in self._story.photos:
                    photo_id = DESK_ID + digest(photo_id)[:12]
                ids[photo.path] = photo_id
            self._story.photos.setdefault(ids[photo.path], {}).update(
                image=relative_image(photo.path, self._out), picture_key=photo.picture, thumbnail=photo.thumbnail.hex()
            )
        return [ids[photo.path] for photo in photos]

    def with_editors_work(self, sheet: Path, rows: list[Cells]) -> tuple[list[Cells], set[str]]:
        """Return the new rows with what the editor has written in the old sheet, and the ids of the rows that have any.

        A row with work in it stays even if its photo is no longer given. A copy of an edited sheet is kept too.
        """
        merged = {row["id"]: dict(row) for row in rows}
        left_over = []
        worked_on = set()
        for old in self._old_rows(sheet):
            work = self._work_in(old)
            if not work:
                continue
            new = merged.get(old["id"])
            if new is None or new["id"] in worked_on:
                left_over.append(old)
                continue
            if old["picture_key"] != new["picture_key"] and "caption" in work:
                work |= {"draft": work.pop("caption"), "check": PICTURE_CHANGED}
            new.update(work)
            worked_on.add(new["id"])
        for row in rows:
            self._story.photos[row["id"]] |= {name: row.get(name, "").strip() for name in _DRAFTED_COLUMNS}
        return [*merged.values(), *left_over], worked_on

    def _old_rows(self, sheet: Path) -> list[Cells]:
        """Return the old sheet's rows that are of this story. First copy it, if it holds anything that may be lost."""
        if not sheet.exists():
            return []
        try:
            rows = [row.cells for row in read_rows(sheet)]
        except JoganicError as error:
            log.warning("What was written in the old sheet cannot be carried over. %s", error)
            rows = []
        if digest_file(sheet) != self._sheet_digest:
            content = sheet.read_bytes()
            copy = sheet.with_name(f"{sheet.stem}-edited-{digest_bytes(content)[:6]}.csv")
            with replacing(copy) as temporary:
                temporary.write_bytes(content)
            log.warning("%s had been edited, and is kept as %s", sheet, copy.name)
        return [row for row in rows if row["article_id"] == self.story_id]

    def _work_in(self, row: Cells) -> Cells:
        """Return the cells that the editor has filled in or changed. A caption approves its row's alt text too."""
        as_drafted = self._story.photos.get(row["id"], {})
        work = {name: text for name, text in row.items() if text and name not in (*_DESK_COLUMNS, *_DRAFTED_COLUMNS)}
        for name in _DRAFTED_COLUMNS:
            if name in as_drafted and row[name] != as_drafted[name]:
                work[name] = row[name]
        if row["caption"]:
            work["alt_text"] = row["alt_text"]
        return work

    def save(self, untouched_sheet: bytes) -> None:
        """Write what the folder remembers. A sheet that equals `untouched_sheet` holds nothing of the editor's."""
        stories = [self._story, *self._other_stories][:_STORIES_REMEMBERED]
        stored = {"sheet": digest_bytes(untouched_sheet), "stories": [asdict(story) for story in stories]}
        with replacing(self._path) as temporary:
            temporary.write_text(json.dumps(stored))


def _look_alike(thumbnail: bytes, other_in_hex: str) -> bool:
    first = np.frombuffer(thumbnail, np.uint8)
    second = np.frombuffer(bytes.fromhex(other_in_hex), np.uint8)
    if not (first.size and second.size and first.std() and second.std()):
        return False
    return bool(np.corrcoef(first, second)[0, 1] > _SAME_SHOT)
