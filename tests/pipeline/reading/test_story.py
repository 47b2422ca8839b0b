import docx
import pytest

from pipeline.reading.story import read_story
from warehouse.errors import JoganicError

TEXT = "Ferry Returns\nZoë Park steered it for 2 < 3 hours.\nIt sailed on."


def test_a_story_reads_the_same_in_each_format(tmp_path):
    headline, *body = TEXT.split("\n")
    document = docx.Document()
    document.add_heading(headline)
    for text, style in ((body[0], None), ("An old caption", "Caption"), ("", None), (body[1], None)):
        document.add_paragraph(text, style)
    document.save(tmp_path / "a.docx")
    marked = "**Zoë Park** steered\n[it](https://example.org) for 2 < 3 hours.\n\n![A photo](a.jpg)\n\nIt sailed on.\n"
    (tmp_path / "a.md").write_text(f"# {headline}\n\n{marked}", encoding="utf-8")
    (tmp_path / "b.md").write_text(f'---\ntitle: "{headline}"\n---\n{marked}', encoding="utf-16", newline="\r\n")
    assert {read_story(path)[:2] for path in tmp_path.iterdir()} == {(TEXT, headline)}


def test_a_cut_off_word_document_is_named(tmp_path):
    docx.Document().save(path := tmp_path / "a.docx")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(JoganicError, match="not a whole Word document"):
        read_story(path)
