"""Drafts as XMP sidecars. A photo is never opened for writing, and no file is replaced."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit
from xml.sax.saxutils import escape

from pipeline.desk.drafts import DeskDraft
from pipeline.photos.folder import is_url
from warehouse.items.photos import MACHINE_WRITER

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PACKET = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/">
   <dc:description><rdf:Alt><rdf:li xml:lang="x-default">{}</rdf:li></rdf:Alt></dc:description>
   <photoshop:CaptionWriter>{}</photoshop:CaptionWriter>
   <photoshop:Instructions>{}</photoshop:Instructions>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
"""


def packet(caption: str, check: str) -> bytes:
    instructions = f"Check this draft before use. {check}".strip()
    return _PACKET.format(
        *(escape(_NOT_XML.sub("", text)) for text in (caption, MACHINE_WRITER, instructions))
    ).encode()


def _photo_path(image: str) -> PurePosixPath:
    return PurePosixPath(unquote(urlsplit(image).path) if is_url(image) else image)


def _sidecar(image: str, root: Path) -> PurePosixPath:
    """Its path under the target folder: that of the photo under the source's, or else just its name."""
    path = _photo_path(image)
    path = path.relative_to(root) if path.is_relative_to(root) else path
    inside = not (is_url(image) or path.is_absolute() or ".." in path.parts)
    return (path if inside else PurePosixPath(path.name)).with_suffix(".xmp")


def write_sidecars(folder: Path, drafts: Sequence[DeskDraft], root: Path) -> Iterator[tuple[str, str | None]]:
    """Yield each sample's id, with the reason if it got no sidecar."""
    folder, owners = folder.resolve(), dict[Path, str]()
    for sample, draft, check in drafts:
        reason = None
        try:
            if not sample.image:
                reason = "it has no photo"
            elif not (path := folder / _sidecar(sample.image, root)).parent.resolve().is_relative_to(folder):
                reason = f"{path.parent} leads out of {folder}"
            else:
                if owners.setdefault(path, sample.image) != sample.image:  # same.jpg and same.png
                    path = path.with_suffix(f"{_photo_path(sample.image).suffix}.xmp")
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(packet(draft.caption, check))
        except FileExistsError as error:
            reason = f"{error.filename} exists"
        except ValueError:
            reason = f"{sample.image} has no usable file name"
        yield sample.sample_id, reason
