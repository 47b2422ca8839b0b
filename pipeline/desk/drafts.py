"""Hands a build's drafts to the desk, as a sheet or as XMP sidecars (`joganic drafts`). No file is ever replaced."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pipeline.desk.spreadsheet import write_rows
from pipeline.photos.folder import is_url
from pipeline.photos.originals import read_original
from pipeline.photos.prepare import BadPhoto
from pipeline.photos.tags import xmp_packet
from pipeline.settings.templates import guidance_name
from warehouse.errors import JoganicError
from warehouse.items.photos import MACHINE_WRITER
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.tables.schemas import CAPTIONS, Caption, Sample
from warehouse.trained.names import caption_parts

# `caption` is the published one and never the draft, since a model must not learn from its own unchecked words.
_SAMPLE_COLUMNS = ("image", "caption", "headline", "date", "url", "credit", "position", "article_id", "split")


class DeskDraft(NamedTuple):
    sample: Sample
    draft: Caption
    check: str  # what the editor should look at
    photo: Path | None  # where its file would be


def desk_drafts(data: DataDir, build: CurrentBuild, run: str, guidance: str, *, everything: bool) -> list[DeskDraft]:
    """Return a run's drafts for the current build: those of the photos without a caption, or else `everything`."""
    parts = caption_parts(data, run, None, guidance_name(guidance)).get(build.name)
    if not parts:
        raise JoganicError(
            f"{run} has not captioned the current build. Run `GenerateCaptions --run {run}` on its source."
        )
    rows = [row for part in parts for row in CAPTIONS.read_part(part) if everything or row.reference is None]
    if not rows:
        raise JoganicError(f"Every photo that {run} drafted has a published caption. To export those too, pass --all.")
    samples = build.samples({row.sample_id for row in rows})
    drafts = []
    for row in rows:
        if row.editor_drafts is None:
            raise JoganicError(f"{run} has only best guesses. For an editor's drafts, run GenerateCaptions with a run.")
        first, *others = json.loads(row.editor_drafts)
        checks = first["checks"]
        if "[name]" in first["caption"]:
            checks += [f"Or: {other['caption']}" for other in others]
        draft = dataclasses.replace(row, caption=first["caption"], confidence=first["confidence"])
        sample = samples[row.sample_id]
        photo = build.photo_root / sample.image if sample.image and not is_url(sample.image) else None
        drafts.append(DeskDraft(sample, draft, "; ".join(checks), photo))
    return drafts


def write_spreadsheet(path: Path, drafts: Sequence[DeskDraft], bodies: Mapping[str, str]) -> None:
    """Write the drafts as a new sheet. `bodies` has each sample's article, by the sample's id."""
    if path.exists() or path.is_symlink():
        raise JoganicError(f"{path} exists, and may hold corrections. Choose another name.")
    rows = []
    for sample, draft, check, photo in drafts:
        row = {name: getattr(sample, name) for name in _SAMPLE_COLUMNS}
        row.update(id=sample.sample_id, article=bodies[sample.sample_id])
        row.update(who=sample.given_who, when=sample.given_when, where=sample.given_where)
        row.update(draft=draft.caption, check=check, alt_text=draft.alt_text)
        row.update(confidence=draft.confidence, run=draft.run)
        if photo:
            with suppress(BadPhoto):  # It may be in a tar archive, or embedded in the source.
                row["picture_key"] = read_original(photo).picture()
        rows.append(row)
    write_rows(path, rows)


def write_sidecars(folder: Path, drafts: Sequence[DeskDraft], root: Path) -> Iterator[tuple[str, str | None]]:
    """Write a sidecar for each draft under `folder`. Yield each sample's id, with the reason if it got none."""
    folder = folder.resolve()
    images_by_sidecar: dict[Path, str] = {}
    for sample, draft, check, _ in drafts:
        if not sample.image:
            yield sample.sample_id, "it has no photo"
            continue
        reason = None
        try:
            photo = folder / _relative_path(sample.image, root)
            sidecar = photo.with_suffix(".xmp")
            if images_by_sidecar.setdefault(sidecar, sample.image) != sample.image:  # as with same.jpg and same.png
                sidecar = photo.with_name(f"{photo.name}.xmp")
            if photo != folder and sidecar.parent.resolve().is_relative_to(folder):
                sidecar.parent.mkdir(parents=True, exist_ok=True)
                with sidecar.open("xb") as file:
                    file.write(packet(draft.caption, check))
            else:
                reason = f"{sidecar} would lie outside {folder}"
        except FileExistsError as error:
            reason = f"{error.filename} exists"
        except ValueError:
            reason = f"{sample.image} has no usable file name"
        yield sample.sample_id, reason


def packet(caption: str, check: str) -> bytes:
    """Return a sidecar's content, marked as a machine's draft."""
    instructions = f"Check this draft before use. {check}".strip()
    return xmp_packet(
        {"dc:description": caption, "photoshop:CaptionWriter": MACHINE_WRITER, "photoshop:Instructions": instructions}
    )


def _relative_path(image: str, root: Path) -> PurePosixPath:
    """Return a photo's path under the source's folder `root`. For one that is elsewhere, return only its name."""
    if is_url(image):
        return PurePosixPath(PurePosixPath(unquote(urlsplit(image).path)).name)
    path = PurePosixPath(image)
    if path.is_relative_to(root):
        path = path.relative_to(root)
    if path.is_absolute() or ".." in path.parts:
        return PurePosixPath(path.name)
    return path
