import zipfile

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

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


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*runs, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{''.join(runs)}</w:p>"


def table_row(label, content):
    return f"<w:tr><w:tc>{paragraph(run(label))}</w:tc><w:tc>{paragraph(run(content))}</w:tc></w:tr>"


def test_a_word_story_is_what_would_be_printed(tmp_path):
    unseen = ("<w:vanish/>", "<w:strike/>", '<w:rStyle w:val="Note"/>')
    body = [
        f"<w:tbl>{table_row('Headline', 'Ferry Returns')}{table_row('Story', 'In a table.')}</w:tbl>",
        f"<w:sdt><w:sdtContent>{paragraph(run('In a control.'))}</w:sdtContent></w:sdt>",
        f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{paragraph(run('Type'))}</w:sdtContent></w:sdt>",
        paragraph(run("Z"), properties='<w:framePr w:dropCap="drop"/>'),
        paragraph(run("oë "), "<w:del><w:r><w:noBreakHyphen/></w:r></w:del>", properties="<w:rPr><w:del/></w:rPr>"),
        paragraph(
            run("Park steered.", '<w:vanish w:val="0"/>'), *(run(" Our source is Bo Li.", way) for way in unseen)
        ),
    ]
    document = docx.Document()
    document.styles.add_style("Note", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.element.body[:0] = parse_xml(f"<w:body {nsdecls('w')}>{''.join(body)}</w:body>")
    document.add_comment(document.paragraphs[-1].runs[0], "Ask Bo Li.")
    document.save(tmp_path / "a.docx")
    assert read_story(tmp_path / "a.docx")[:2] == (
        "Ferry Returns\nIn a table.\nIn a control.\nZoë Park steered.",
        "Ferry Returns",
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Zoë[a] Park steered[b].\nIt sailed [on].\n[a]Ask Bo Li.\nHe knows.\n[b]cq"),
        (
            "a.html",
            '<html><body><p>Zoë<sup><a href="#cmnt1" id="cmnt_ref1">[a]</a></sup> Park steered.</p>'
            "<p>It sailed [on].</p>"
            '<div><p><a href="#cmnt_ref1" id="cmnt1">[a]</a>Ask Bo Li.</p></div></body></html>',
        ),
        (
            "a.md",
            "Zoë Park steered.\n\n<!-- Ask Bo Li. -->\n\n![][image1]\n\nIt sailed [on].\n\n"
            f"[image1]: <data:image/png;base64,{'A' * 300_000}>",
        ),
    ],
    ids=["text", "page", "markdown"],
)
def test_comments_and_pictures_are_no_part_of_a_story(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert read_story(tmp_path / name).text == "Zoë Park steered.\nIt sailed [on]."


def test_a_format_that_is_not_read_is_refused_by_name(tmp_path):
    (tmp_path / "a.icml").write_text('<?xml version="1.0"?><?aid type="snippet"?><Document><Story/></Document>')
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as strict:
        strict.writestr("_rels/.rels", '<Relationship Type="http://purl.oclc.org/ooxml/officeDocument"/>')
    for name, kind in (("a.icml", "InCopy"), ("a.docx", "Strict Open XML")):
        with pytest.raises(JoganicError, match=kind):
            read_story(tmp_path / name)


def test_a_cut_off_word_document_is_named(tmp_path):
    docx.Document().save(path := tmp_path / "a.docx")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(JoganicError, match="not a whole Word document"):
        read_story(path)
