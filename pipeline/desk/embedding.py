"""Writing a caption into a photo's XMP, IIM and EXIF, by ExifTool, which leaves the rest of the file as it is."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pipeline.photos.metadata import encoding_of_tags
from warehouse.errors import JoganicError

MAX_CAPTION_CHARACTERS = 10_000  # so that it fits a JPEG's 64 KB segments
IIM_BYTES = 2000
_WITH_IIM, _WITHOUT_IIM = ("JPEG", "TIFF", "PNG"), ("WEBP", "Extended WEBP", "HEIC", "HEIF", "AVIF", "GIF")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML has none of these
_SECONDS = 120
_EXIFTOOL_CHARSETS = {"cp1252": "Latin", "mac-roman": "MacRoman"}


class NotEmbedded(Exception):
    pass


def exiftool() -> list[str]:
    """The environment's own comes first, with the Perl that it was installed for."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    program, perl = (shutil.which(name, path=path) for name in ("exiftool", "perl"))
    if not program:
        raise JoganicError("Captions are embedded by ExifTool, which was not found. Install it from exiftool.org.")
    return [perl, program] if perl and Path(perl).parent == Path(program).parent else [program]


def _run(path: Path, *words: str) -> bytes:
    command = [*map(os.fsencode, exiftool()), b"-config", b"", *map(str.encode, words), os.fsencode(path.absolute())]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS, stdin=subprocess.DEVNULL, check=False)
    except subprocess.TimeoutExpired:
        raise NotEmbedded(f"ExifTool took over {_SECONDS} seconds") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removesuffix(f" - {path.absolute()}")
        raise NotEmbedded(f"ExifTool cannot write it ({last or 'it is damaged, or no photo'})")
    return done.stdout


def _iim(path: Path, caption: str, found: dict[str, object]) -> list[str]:
    """IIM has one character set for all its fields, so older ones are rewritten in UTF-8 too."""
    words, stored = [], _run(path, "-b", "-charset", "iptc=UTF8", "-IPTC:all")
    if charset := _EXIFTOOL_CHARSETS.get(encoding_of_tags(stored.translate(None, bytes(range(32))))):
        # Without -m, a field that UTF-8 makes longer than IIM allows would be cut.
        words = ["-m", "-charset", f"iptc={charset}", "-tagsFromFile", "@", "-IPTC:all"]
    words += [
        "-IPTC:CodedCharacterSet=UTF8",
        f"-IPTC:Caption-Abstract={caption.encode()[:IIM_BYTES].decode(errors='ignore')}",
    ]
    words += [] if stored else ["-IPTC:ApplicationRecordVersion=4"]
    # With a stale digest, readers take IIM's caption for the newer, though it may be the shorter.
    return words + ["-Photoshop:IPTCDigest=new"] * ("IPTCDigest" in found)


def embed(path: Path, caption: str) -> None:
    """Rewrite the file at `path`."""
    caption = _CONTROLS.sub("", caption.replace("\r\n", "\n").replace("\r", "\n"))
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise NotEmbedded(f"its caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    (found,) = json.loads(_run(path, "-json", "-FileType", "-XMPToolkit", "-Photoshop:IPTCDigest"))
    if (kind := found.get("FileType", "unknown")) not in (*_WITH_IIM, *_WITHOUT_IIM):
        raise NotEmbedded(f"a caption cannot be written into the format {kind}; save the photo as JPEG, PNG or TIFF")
    words = _iim(path, caption, found) if kind in _WITH_IIM else []
    words += [f"-XMP-dc:Description-x-default={caption}", *[f"-EXIF:ImageDescription={caption}"] * (kind != "GIF")]
    words += [f"-XMP-x:XMPToolkit={found['XMPToolkit']}"] if "XMPToolkit" in found else []
    _run(path, "-overwrite_original", "-api", "NoMandatory=1", *words)
    if _run(path, "-b", "-XMP-dc:Description") != caption.encode():
        raise NotEmbedded("its caption did not read back as it was written")
