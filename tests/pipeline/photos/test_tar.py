import io
import tarfile
from pathlib import Path

import pytest

from pipeline.photos.tar import TarArchive
from tests.pipeline.photos.making import build, grey, run, write_source
from warehouse.errors import JoganicError


def write_tar(path: Path, members: dict[str, bytes | str], mode: str = "w") -> Path:
    """A member given as text is a link to it."""
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("step", [1, -1])
def test_each_image_gets_its_own_member_in_any_order(tmp_path, mode, step):
    members = {
        "old/a.jpg": grey(1),
        "./a.jpg": grey(2),
        "origin/north/7.jpg": grey(3),
        "origin/south/7.jpg": grey(4),
        "b.jpg": grey(5),
        "2020/d.jpg": grey(9),
        "x/twice.jpg": grey(6),
        "y/twice.jpg": grey(7),
        "page.jpg": b"<html>",
        "../escapes.jpg": grey(8),
        "link.jpg": "a.jpg",
    }
    archive = write_tar(tmp_path / "photos.tar", dict(list(members.items())[::step]), mode)
    levels = {"a.jpg": 2, "north/7.jpg": 3, "south/7.jpg": 4, "images/b.jpg": 5}
    failures = {
        "west/7.jpg": "file not found",
        "2019/d.jpg": "file not found",
        "twice.jpg": "several files match",
        "page.jpg": "not an image",
        "escapes.jpg": "file not found",
        "../c.jpg": "path outside the source",
        "link.jpg": "file not found",
    }
    built = build(write_source(tmp_path / "source", [*levels, *failures]), images=archive)
    assert {image: built.level(image) for image in levels} == levels
    assert built.statuses == dict.fromkeys(levels, "ok") | failures


def test_an_archive_is_read_again_only_for_something_new(tmp_path, monkeypatch):
    scans, scan = [], TarArchive.scan
    monkeypatch.setattr(TarArchive, "scan", lambda *arguments: scans.append(1) or scan(*arguments))
    archive = write_tar(tmp_path / "photos.tar", {"a.jpg": grey(1), "b.jpg": grey(2)})
    source = write_source(tmp_path / "source", ["a.jpg", "absent.jpg"])
    assert build(source, images=archive).counts == (1, 0, 1)
    assert not build(source, images=archive).ran
    write_source(source, ["a.jpg", "absent.jpg", "a.jpg"])
    assert (build(source, images=archive).counts, len(scans)) == ((0, 1, 1), 1)
    write_source(source, ["a.jpg", "b.jpg"])
    assert (build(source, images=archive).counts, len(scans)) == ((1, 1, 0), 2)
    write_tar(archive, {"a.jpg": grey(9)}, "a")
    assert build(source, images=archive).level("a.jpg") == 9


@pytest.mark.parametrize(("mode", "kept"), [("w", 0), ("w", 700), ("w", 1536), ("w", 1600), ("w:gz", 300)])
def test_a_cut_off_archive_stops_the_build(tmp_path, mode, kept):
    archive = write_tar(tmp_path / "photos.tar", {"a.jpg": grey(1), "b.jpg": grey(2)}, mode)
    archive.write_bytes(archive.read_bytes()[:kept])
    with pytest.raises(JoganicError, match="cut off"):
        run(write_source(tmp_path / "source", ["a.jpg", "b.jpg"]), images=archive)
