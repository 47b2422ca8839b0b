"""Hands a build's drafts to the desk, as a sheet or as XMP sidecars (`joganic drafts`). No file is ever replaced."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from xml.sax.saxutils import escape

from pipeline.desk.spreadsheet import write_rows
from pipeline.photos.folder import is_url
from pipeline.settings.templates import guidance_name
from warehouse.errors import JoganicError
from warehouse.items.photos import MACHINE_WRITER
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.tables.schemas import CAPTIONS, Caption, Sample
from warehouse.trained.names import caption_parts

# `caption` is the published one and never the draft, since a model must not learn from its own unchecked words.
_SAMPLE_COLUMNS = ("image", "caption", "headline", "date", "url", "credit", "position", "article_id", "split")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # control characters, such as a bell
_PACKET = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/">
   <dc:description><rdf:Alt><rdf:li xml:lang="x-default">{caption}</rdf:li></rdf:Alt></dc:description>
   <photoshop:CaptionWriter>{writer}</photoshop:CaptionWriter>
   <photoshop:Instructions>{instructions}</photoshop:Instructions>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
"""


class DeskDraft(NamedTuple):
    sample: Sample
    draft: Caption
    check: str  # what the editor should look at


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
        checks = [*first["checks"], *(f"Or: {other['caption']}" for other in others if "[name]" in first["caption"])]
        draft = dataclasses.replace(row, caption=first["caption"], confidence=first["confidence"])
        drafts.append(DeskDraft(samples[row.sample_id], draft, "; ".join(checks)))
    return drafts


def write_spreadsheet(path: Path, drafts: Sequence[DeskDraft], bodies: Mapping[str, str]) -> None:
    """Write the drafts as a new sheet. `bodies` has each sample's article, by the sample's id."""
    if path.exists() or path.is_symlink():
        raise JoganicError(f"{path} exists, and may hold corrections. Choose another name.")
    rows = []
    for sample, draft, check in drafts:
        row = {name: getattr(sample, name) for name in _SAMPLE_COLUMNS}
        row.update(id=sample.sample_id, article=bodies[sample.sample_id])
        row.update(who=sample.given_who, when=sample.given_when, where=sample.given_where)
        row.update(draft=draft.caption, check=check, confidence=draft.confidence, run=draft.run)
        rows.append(row)
    write_rows(path, rows)


def write_sidecars(folder: Path, drafts: Sequence[DeskDraft], root: Path) -> Iterator[tuple[str, str | None]]:
    """Write a sidecar for each draft under `folder`. Yield each sample's id, with the reason if it got none."""
    folder = folder.resolve()
    images_by_sidecar: dict[Path, str] = {}
    for sample, draft, check in drafts:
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
    text = _PACKET.format(caption=escape(caption), writer=MACHINE_WRITER, instructions=escape(instructions))
    return _NOT_XML.sub("", text).encode()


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
