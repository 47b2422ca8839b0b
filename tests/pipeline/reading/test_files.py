"""Bytes become the right text, or an error."""

import bz2
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.reading.files import InputFile, decode_text
from warehouse.errors import JoganicError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_files_are_decoded(encoding):
    assert decode_text("Zoë’s “café”\r\nTwo".encode(encoding)) == "Zoë’s “café”\nTwo"


@given(st.text("ñéüßçÅœ’“”—€ aeZ.", max_size=30), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
def test_the_usual_encodings_need_no_flag(words, encoding):
    text = f"Ana Muñoz said {words}."
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Hi", "utf-16"),
        ("id,image,caption\n0,IMG_0000.JPG,n/a\n1,IMG_0001.JPG,€5\n", "utf-8"),
        ('<?xml version="1.0" encoding="ISO-8859-2"?><a>Łukasz</a>', "iso-8859-2"),
        ('<html><meta charset="iso-8859-1">Zoë’s', "cp1252"),
    ],
)
def test_an_encoding_that_is_certain_gets_no_warning(caplog, text, encoding):
    assert (decode_text(text.encode(encoding)), caplog.text) == (text, "")


def test_a_guess_gets_a_warning_and_a_given_encoding_none(caplog):
    content = "Mayor Łukasz Dvořák".encode("cp1250")
    assert (decode_text(content, "story.txt", "cp1250"), caplog.text) == ("Mayor Łukasz Dvořák", "")
    decode_text(content, "story.txt")
    assert "story.txt is not UTF-8" in caplog.text
    with pytest.raises(JoganicError, match="'czech' is unknown"):
        decode_text(content, "story.txt", "czech")


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
def test_a_packed_file_is_read_whole_or_not_at_all(tmp_path, pack):
    (path := tmp_path / "a").write_bytes(pack("Zoë".encode()))
    with InputFile(path).open_text() as text:
        assert text.read() == "Zoë"
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(JoganicError, match="cut off"), InputFile(path).open_text() as text:
        text.read()
