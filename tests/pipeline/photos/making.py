"""Invented photos and sources, and a build of them."""

import io
import json
import struct
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import luigi
from PIL import ExifTags, Image

from pipeline.photos import originals
from tasks.engine.stage import graph
from tasks.photos import DownloadImages
from warehouse.items.photos import Photo
from warehouse.layout import PHOTOS
from warehouse.stages.manifest import Output
from warehouse.tables.records import DOWNLOADS, Download


def encoded(image: Image.Image, format: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def grey(level: int) -> bytes:
    return encoded(Image.new("RGB", (40, 30), (level,) * 3))


def described(taken: str = "", iptc: dict[int, bytes] | None = None, xmp: bytes = b"") -> bytes:
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    jpeg = encoded(Image.linear_gradient("L").convert("RGB"), exif=exif, xmp=xmp, comment=taken)
    fields = b"".join(struct.pack(">BBBH", 28, 2, tag, len(value)) + value for tag, value in (iptc or {}).items())
    segment = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(fields)) + fields
    return jpeg[:2] + b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment + jpeg[2:]


def write_source(folder: Path, images: Iterable[str | None], files: dict[str, bytes] | None = None) -> Path:
    folder.mkdir(exist_ok=True)
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    records = (
        {"id": f"r{n}", "article": f"The ferry made crossing {n}.", "image": image, "caption": "The ferry."}
        for n, image in enumerate(images)
    )
    (folder / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


@dataclass
class Built:
    task: DownloadImages
    ran: bool
    output: Output
    rows: dict[str, Download]

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.output.computed, self.output.reused, self.output.rejected

    @property
    def statuses(self) -> dict[str, str]:
        return {image: row.status for image, row in self.rows.items()}

    def photo(self, image: str) -> Photo:
        store = self.task.data.store(PHOTOS, self.output.stores[PHOTOS])
        return Photo.unpack(store[self.rows[image].download_key])

    def level(self, image: str) -> int:
        return Image.open(io.BytesIO(self.photo(image).jpeg)).getpixel((0, 0))[0]


def task_for(source: Path, **options: object) -> DownloadImages:
    return DownloadImages(source=source, data_dir=source.parent / "data", preset="tiny", **options)


def build(source: Path, **options: object) -> Built:
    task = task_for(source, **options)
    ran = not task.complete()
    assert luigi.build([task], local_scheduler=True)
    return Built(task, ran, task.result, {row.image: row for row in DOWNLOADS.read(task.result.folder)})


def run(source: Path, **options: object) -> None:
    """Build without Luigi's worker, which would swallow the error."""
    for task in graph(task_for(source, **options)):
        task.run()


def exiftool(path: Path, *words: str) -> bytes:
    return subprocess.run([*originals.exiftool(), *words, path], capture_output=True, check=True).stdout


def raw_file(path: Path, preview: bytes, *tags: str) -> Path:
    """A DNG whose first image is black, and which holds the given preview."""
    fields = {ExifTags.Base.DNGVersion: b"\1\4\0\0", ExifTags.Base.Make: "Invented"}
    content = encoded(Image.new("RGB", (4, 4)), "TIFF", tiffinfo=fields)
    # A second directory, of a reduced image, points at the preview.
    first = int.from_bytes(content[4:8], "little")
    link = first + 2 + 12 * int.from_bytes(content[first : first + 2], "little")
    entries = [(0xFE, 1), (0x103, 6), (0x201, len(content) + 54), (0x202, len(preview))]
    second = struct.pack("<H", 4) + b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in entries)
    content = content[:link] + struct.pack("<I", len(content)) + content[link + 4 :] + second + bytes(4) + preview
    return tagged(path, *tags, content=content)


def tagged(path: Path, *tags: str, content: bytes | None = None) -> Path:
    """A photo whose metadata ExifTool has written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content or grey(90))
    if tags:
        exiftool(path, "-overwrite_original", *tags)
    return path
