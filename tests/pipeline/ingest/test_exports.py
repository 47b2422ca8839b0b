"""Publishing systems' exports, and photos inside bodies. All text is model-written."""

import html
import json

import pytest

from tasks.cli import main
from tests.pipeline.ingest.importing import BODY, CAPTION, load, write
from warehouse.errors import JoganicError

ONE, TWO, THREE = BODY
TEXT = "\n".join(["Ferry Returns", *BODY])
FIGURE = f'<figure><img src="ferry.jpg"><figcaption>{CAPTION} (AP Photo/Cy Orr)</figcaption></figure>'
HTML = f"<p>{ONE}</p>\n{FIGURE}\n<p>{TWO}</p><p>{THREE}</p>"
PLAIN = HTML.replace(FIGURE, "")
RSS = """<?xml version="1.0" encoding="UTF-8"?><rss xmlns:wp="http://wordpress.org/export/1.2/"
 xmlns:excerpt="http://wordpress.org/export/1.2/excerpt/" xmlns:content="http://purl.org/rss/1.0/modules/content/"
 xmlns:media="http://search.yahoo.com/mrss/"><channel>{}</channel></rss>"""
FEED = RSS.replace("wordpress.org", "example.org")
ATTACHMENT = f"""<item><wp:post_id>9</wp:post_id><wp:post_type>attachment</wp:post_type>
<wp:attachment_url>ferry.jpg</wp:attachment_url><excerpt:encoded>{CAPTION}</excerpt:encoded></item>"""
FEATURED = "<wp:postmeta><wp:meta_key>_thumbnail_id</wp:meta_key><wp:meta_value>9</wp:meta_value></wp:postmeta>"
MEDIA = f"""<media:content url="small.jpg?w=1" medium="video"/><media:content url="ferry.jpg" medium="image">
<media:title>Not the headline</media:title><media:description>{CAPTION}</media:description></media:content>"""
ANS = {
    "_id": "A",
    "type": "story",
    "headlines": {"basic": "Ferry Returns"},
    "content_elements": [
        {"type": "text", "content": ONE},
        {"type": "image", "url": "ferry.jpg", "caption": CAPTION},
        {"type": "quote", "subtype": "pullquote", "content_elements": [{"type": "text", "content": ONE}]},
        {"type": "list", "items": [{"type": "text", "content": TWO}, {"type": "text", "content": THREE}]},
    ],
}
REST = {"id": 7, "title": {"rendered": "Ferry Returns"}, "content": {"rendered": PLAIN}, "featured_media": 9}
EMBEDDED = {
    "_embedded": {"wp:featuredmedia": [{"source_url": "ferry.jpg", "caption": {"rendered": f"<p>{CAPTION}</p>"}}]}
}


def item(body, more=""):
    return f"<item>{more}<title>Ferry Returns</title><content:encoded><![CDATA[{body}]]></content:encoded></item>"


def ghost(post, **others):
    posts = [{"id": "p", "title": "Ferry Returns", "status": "published", **post}]
    return {"db": [{"meta": {"version": "5.0"}, "data": {"posts": posts, **others}}]}


def row(body, **more):
    return [{"title": "Ferry Returns", "body": body, **more}]


SOURCES = {
    "html.jsonl": (row(HTML), 1),
    "box.jsonl": (row(HTML.replace(FIGURE, f'<div><img src="ferry.jpg"><p class="caption">{CAPTION}</p></div>')), 1),
    "emoji.jsonl": (row(HTML.replace("</p>", '<img class="wp-smiley" src="s.png"></p>')), 1),
    "also a column.jsonl": (row(HTML, image="ferry.jpg"), 1),
    "own position.jsonl": (row(HTML, image="ferry.jpg", caption=CAPTION, position=2), 2),
    "markdown.jsonl": (row(f"**{ONE}**\n\n![Boat](ferry.jpg)\n*{CAPTION}*\n\n{TWO}\n\n[{THREE}](/fares)"), 1),
    "rest.json": ([REST | {"content": {"rendered": HTML}, "featured_media": 0}], 1),
    "rest embed.json": ([REST | EMBEDDED], 0),
    "ans.json": (ANS, 1),
    "ans.jsonl": ([ANS], 1),
    "ans results.json": ({"type": "results", "content_elements": [ANS]}, 1),
    "ninjs 1.json": (
        {
            "uri": "urn:1",
            "headline": "Ferry Returns",
            "body_text": "\n".join(BODY),
            "associations": {
                "a": {"type": "picture", "description_text": CAPTION, "renditions": {"b": {"href": "ferry.jpg"}}}
            },
        },
        None,
    ),
    "ninjs 2.json": (
        {
            "uri": "urn:1",
            "headlines": [{"value": "Ferry Returns"}],
            "bodies": [{"value": PLAIN}],
            "associations": [
                {"type": "picture", "descriptions": [{"value": CAPTION}], "renditions": [{"href": "ferry.jpg"}]}
            ],
        },
        None,
    ),
    "ghost.json": (ghost({"html": HTML.replace("ferry.jpg", "__GHOST_URL__/ferry.jpg")}), 1),
    "ghost lead.json": (
        ghost(
            {"html": PLAIN, "feature_image": "ferry.jpg"},
            posts_meta=[{"post_id": "p", "feature_image_caption": CAPTION}],
        ),
        0,
    ),
    "wxr.xml": (
        RSS.format(item(f'{ONE}\n[caption id="a"]<img src="ferry.jpg"/> {CAPTION}[/caption]\n{TWO}\x0b\n{THREE}')),
        1,
    ),
    "wxr blocks.xml": ("\n" + RSS.format(item(f"<!-- wp:paragraph -->{HTML}<!-- /wp:paragraph -->")), 1),
    "wxr featured.xml": (RSS.format(item(PLAIN, FEATURED) + ATTACHMENT), 0),
    "wxr gallery.xml": (RSS.format(ATTACHMENT + item(f'{ONE}\n\n{TWO}\n\n[gallery ids="9"]\n\n{THREE}')), 2),
    "rss.xml": (FEED.format(item(PLAIN, MEDIA)), None),
    "rss both.xml": (FEED.format(item(HTML, MEDIA)), 1),
    "atom.xml": (
        '<feed xmlns="http://www.w3.org/2005/Atom"><entry><title>Ferry Returns</title>'
        f'<content type="html">{html.escape(HTML)}</content></entry></feed>',
        1,
    ),
    "yaml.md": (f"---\ntitle: Ferry Returns\nimage: ferry.jpg\ncaption: {CAPTION}\n---\n" + "\n".join(BODY), 0),
    "nested.md": (
        f"---\ntitle: Ferry Returns\ncover:\n  image: /ferry.jpg\n  caption: {CAPTION}\n---\n" + "\n\n".join(BODY),
        0,
    ),
    "hugo.md": (
        f'+++\ntitle = "Ferry Returns"\n+++\n{ONE}\n\n'
        f'{{{{< figure src="ferry.jpg" caption="{CAPTION}" >}}}}\n\n{TWO}\n\n{THREE}',
        1,
    ),
    "wrapped.md": (
        f"# Ferry Returns\n\n{ONE}\n\n![](ferry.jpg)\n\n_{CAPTION}_\n\n{TWO}\n\n{THREE}".replace(", ", ",\n"),
        1,
    ),
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_source_gives_the_same_record(tmp_path, name, encoding):
    content, position = SOURCES[name]
    path = write(tmp_path / name, content)
    write(path, path.read_text().replace("\n", "\n" if encoding == "utf-8" else "\r\n").encode(encoding))
    write(tmp_path / "ferry.jpg", b"")
    result = load(path)
    assert [(r.image, r.caption, r.position, result.text(r)) for r in result.records] == [
        ("ferry.jpg", CAPTION, position, TEXT)
    ]
    assert not result.rejects and not result.notices


def test_rows_that_share_a_body_find_each_of_its_photos_once(tmp_path):
    body = HTML + '<p><img src="/pier.jpg"></p>'
    rows = [*row(body, image="lead.jpg", id="a"), *row(body, image="other.jpg", caption=CAPTION, id="b")]
    result = load(write(tmp_path / "a.jsonl", [each | {"url": "https://news.invalid/a"} for each in rows]))
    assert result.pairs == {"lead.jpg": None, "other.jpg": CAPTION, "https://news.invalid/pier.jpg": None}
    assert len({record.article_id for record in result.records}) == 1 and not result.rejects


def test_what_is_missing_or_unpublished_is_told(tmp_path):
    export = RSS.format(item(PLAIN, FEATURED) + item(HTML, "<wp:status>draft</wp:status>"))
    result = load(write(tmp_path / "a.xml", export))
    assert [*result.reasons.values()] == ["not a published post"]
    assert [kind for _, kind in result.kinds] == ["photo not in the export"]
    assert load(write(tmp_path / "a.json", [REST])).kinds == {("7", "featured photo not in the reply")}


def test_a_folder_of_stories_is_one_source(tmp_path):
    for name in "AB":
        write(tmp_path / "ans" / f"{name}.json", ANS | {"_id": name, "headlines": {"basic": name}})
        write(tmp_path / "posts" / name / "index.md", f"{ONE} {name}\n\n![A boat at sea](a.jpg)")
        write(tmp_path / "posts" / name / "a.jpg", b"")
    write(tmp_path / "posts/bomb.md", "---\na: &a [x, x]\nb: [*a, *a]\n---\nText.")
    write(tmp_path / "posts/README.md", "About this folder.")
    assert {record.article_id for record in load(tmp_path / "ans").records} == {"A", "B"}
    posts = load(tmp_path / "posts")
    assert (sorted(posts.pairs), posts.reasons) == (["A/a.jpg", "B/a.jpg"], {"bomb.md": "post unreadable"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE rss [<!ENTITY a "b">]><rss><channel><item><title>&a;</title></item></channel></rss>', "entities"),
        (FEED.format(item(HTML))[:-40], "is cut off"),
        (FEED.format(item(HTML, "<a>" * 300)), "nests"),
        (FEED.format(item("x" * 2**24)), "over 16 MiB"),
        (FEED.format("<item>R&D</item>"), "not valid XML"),
        ('<?xml version="1.0"?><nitf><body/></nitf>', "It is NITF"),
        ("%PDF-1.7", "It is a PDF"),
    ],
    ids=range(7),
)
def test_a_bad_export_names_its_cause(tmp_path, content, message):
    with pytest.raises(JoganicError, match=message):
        load(write(tmp_path / "export.xml", content))


def test_a_caption_in_its_article_is_noticed(tmp_path):
    result = load(write(tmp_path / "a.jsonl", row(f"{ONE}\n{CAPTION}", caption=CAPTION, id="a")))
    assert result.kinds == {("a", "caption is in the article")}


def test_a_preview_shows_the_reading_and_writes_nothing(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.jsonl", [*row(HTML), {"body": ""}, *row(ONE, Bild="a.jpg")])
    assert main(["preview", "a.jsonl"]) == 0
    shown = capsys.readouterr().out
    assert "article=body, headline=title" in shown and "2 records: 1 photos, 1 captions, 1 positions" in shown
    assert main(["preview", "a.jsonl", "--json", "--columns", "image=Bild"]) == 0
    first, second, reject = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["caption"], first["credit"], first["article"]) == (CAPTION, "AP Photo/Cy Orr", "\n".join(BODY))
    assert (second["image"], reject["reason"]) == ("a.jpg", "no article")
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"] and "No record has" not in caplog.text

    source = write(tmp_path / "text.jsonl", row(ONE, Bild="a.jpg"))
    main(["preview", str(source)])
    load(source)
    assert caplog.text.count("No record has a photo or a caption") == 2
