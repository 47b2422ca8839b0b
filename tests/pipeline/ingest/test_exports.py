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
<wp:post_parent>7</wp:post_parent><wp:attachment_url>ferry.jpg</wp:attachment_url><excerpt:encoded>{CAPTION}</excerpt:encoded></item>"""
FEATURED = "<wp:postmeta><wp:meta_key>_thumbnail_id</wp:meta_key><wp:meta_value>9</wp:meta_value></wp:postmeta>"
MEDIA = f"""<media:content url="small.jpg?w=1" medium="video"/><media:content url="ferry.jpg" medium="image">
<media:title>Not the headline</media:title><media:description>{CAPTION}</media:description></media:content>"""
POST_7 = "<wp:post_id>7</wp:post_id>"
REPORT = ATTACHMENT.replace("9", "8").replace("ferry.jpg", "report.pdf")
THUMBNAIL = f'<media:content url="a.mp4"/><media:thumbnail url="ferry.jpg"/><media:text>{CAPTION}</media:text>'
CARDS = """<figure class="kg-bookmark-card"><a href="/b"><p>A bakery.</p><img src="favicon.png"></a></figure>
<div class="kg-signup-card"><p>Sign up for our letter.</p></div>"""
MOBILEDOC = {"cards": [["html", {"html": HTML}]], "sections": [[10, 0]]}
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
    "wxr attached.xml": (RSS.format(item(f"{ONE}\n[gallery]\n{TWO}\n{THREE}", POST_7) + ATTACHMENT + REPORT), 1),
    "wxr builder.xml": (
        RSS.format(
            item(
                f'[vc_row][vc_column_text]{ONE}[/vc_column_text][vc_single_image image="9"]'
                f"[vc_column_text]{TWO}[/vc_column_text][et_pb_text][dropcap]T[/dropcap]{THREE[1:]}[/vc_row]"
            )
            + ATTACHMENT
        ),
        1,
    ),
    "drupal.jsonl": (row(HTML.replace(FIGURE, f'<img src="ferry.jpg" data-caption="{CAPTION}">')), 1),
    "ghost cards.json": (ghost({"html": HTML + CARDS}), 1),
    "ghost mobiledoc.json": (ghost({"mobiledoc": json.dumps(MOBILEDOC)}), 1),
    "ans late keys.json": ({"_id": "A", "additional_properties": dict.fromkeys(map(str, range(300)))} | ANS, 1),
    "rss thumbnail.xml": (FEED.format(item(PLAIN, THUMBNAIL)), None),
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
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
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


NINJS = SOURCES["ninjs 2.json"][0]
SECRET = "<p>Please do not print my name.</p>"
UNPUBLISHED = {
    "password.xml": RSS.format(item(PLAIN) + item(SECRET, "<wp:post_password>x</wp:post_password>")),
    "rest draft.json": [REST, REST | {"id": 8, "status": "draft", "content": {"rendered": SECRET}}],
    "rest password.json": [REST, REST | {"id": 8, "content": {"rendered": SECRET, "protected": True}}],
    "ans.json": [ANS, ANS | {"_id": "B", "revision": {"published": False}}],
    "ninjs canceled.json": [NINJS, NINJS | {"uri": "urn:2", "pubStatus": "canceled"}],
    "ninjs embargo.json": [NINJS, NINJS | {"uri": "urn:2", "embargoed": "2999-01-01T00:00:00Z"}],
    "ghost.json": {
        "meta": {"exported_on": 1},
        "data": {"posts": [{"html": PLAIN}, {"title": SECRET, "status": "draft"}]},
    },
    "status.csv": f"article,Post Status\n{ONE[:20]},publish\n{SECRET},private\n",
    "flag.jsonl": [*row(PLAIN, draft=False), *row(SECRET, is_published=False)],
}


@pytest.mark.parametrize("name", UNPUBLISHED)
def test_only_published_stories_come_in(tmp_path, name):
    result = load(write(tmp_path / name, UNPUBLISHED[name]))
    assert (len(result.records), [*result.reasons.values()]) == (1, ["not a published post"])
    assert "my name" not in str(result)


def test_of_wordpress_only_posts_come_in_unless_other_types_are_named(tmp_path, caplog):
    others = [item(SECRET, "<wp:post_type>feedback</wp:post_type>"), item(ONE, "<wp:post_type>review</wp:post_type>")]
    path = write(tmp_path / "a.xml", RSS.format(item(PLAIN) + "".join(others)))
    assert [*load(path).texts.values()] == [TEXT]
    assert "feedback (1)" in caplog.text and "review (1)" in caplog.text
    assert set(load(path, post_types="post,review").texts.values()) == {TEXT, f"Ferry Returns\n{ONE}"}


def test_a_substack_export_is_refused_by_name(tmp_path):
    write(tmp_path / "posts.csv", "post_id,is_published,title\n1.a,false,Notes\n")
    write(tmp_path / "posts/1.a.html", HTML)
    for source in (tmp_path, tmp_path / "posts"):
        with pytest.raises(JoganicError, match="Substack"):
            load(source)


CREDITED = '[media-credit name="Cy Orr" width="640"]<img src="ferry.jpg">[/media-credit]'
LIBRARY_CREDIT = (
    "<wp:postmeta><wp:meta_key>_media_credit</wp:meta_key><wp:meta_value>Cy Orr</wp:meta_value></wp:postmeta>"
)
BY_CY = {"by": [{"name": "Cy Orr"}]}
ANS_PHOTO = {"type": "image", "url": "ferry.jpg", "caption": CAPTION, "credits": {"by": [{"name": "corr1"}]}}


@pytest.mark.parametrize(
    ("content", "caption"),
    [
        (RSS.format(item(f"{ONE}\n[caption]{CREDITED} {CAPTION}[/caption]")), CAPTION),
        (RSS.format(item(f"{ONE}\n{CREDITED}\n{TWO}")), None),
        (RSS.format(item(f'{ONE}\n[caption credit="Cy Orr"]<img src="ferry.jpg">{CAPTION}[/caption]')), CAPTION),
        (RSS.format(item(ONE, FEATURED) + ATTACHMENT.replace("</item>", f"{LIBRARY_CREDIT}</item>")), CAPTION),
        (ANS | {"promo_items": {"basic": ANS_PHOTO | {"vanity_credits": BY_CY}}}, CAPTION),
    ],
    ids=range(5),
)
def test_a_credit_is_read_wherever_a_system_keeps_it(tmp_path, content, caption):
    result = load(write(tmp_path / "export", content))
    assert [(r.image, r.caption, r.credit) for r in result.records] == [("ferry.jpg", caption, "Cy Orr")]
    assert "Cy Orr" not in str(result.texts)


GALLERY = (
    f'<figure class="kg-gallery-card"><img src="a.jpg"><img src="b.jpg"><figcaption>{CAPTION}</figcaption></figure>'
)
REFERENCE = {"type": "reference", "referent": {"type": "image", "id": "P"}}
EXCERPT = {"source_url": "a.jpg", "caption": {"rendered": "<p>The ferry is one of [&hellip;]</p>"}}
MISSING = "photo not in the export"


@pytest.mark.parametrize(
    ("content", "pairs", "kind"),
    [
        (ghost({"html": PLAIN + GALLERY}), {"a.jpg": None, "b.jpg": None}, "caption without its photo"),
        (row(PLAIN + '<p>[[{"type":"media","fid":"12"}]]</p>'), {None: None}, MISSING),
        (RSS.format(item(PLAIN + '[foogallery id="3"]')), {None: None}, MISSING),
        (ANS | {"promo_items": {"basic": REFERENCE}}, {"ferry.jpg": CAPTION}, MISSING),
        ([REST | {"_embedded": {"wp:featuredmedia": [EXCERPT]}}], {"a.jpg": None}, "excerpt taken for no caption"),
        (row(PLAIN, image="a.jpg", caption="SONY DSC"), {"a.jpg": None}, "camera's stamp taken for no caption"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_gets_a_notice(tmp_path, content, pairs, kind):
    result = load(write(tmp_path / "export", content))
    assert (result.pairs, [*result.texts.values()]) == (pairs, [TEXT])
    assert [notice.kind for notice in result.notices] == [kind]


def test_one_bad_character_costs_no_export(tmp_path):
    export = RSS.format(item("Zoë [sic] & R&amp;D.", FEATURED) + "\n" + ATTACHMENT.replace(".jpg", ".jpg?w=1&h=2"))
    damaged = export.encode().replace(b"]]></content:encoded>", b"]]></content:encoded>\n<comment>Caf\xe9</comment>")
    result = load(write(tmp_path / "a.xml", damaged))
    assert (result.pairs, [*result.texts.values()]) == (
        {"ferry.jpg?w=1&h=2": CAPTION},
        ["Ferry Returns\nZoë [sic] & R&D."],
    )
    assert [notice.kind for notice in result.notices] == ["bytes that are no text"]


def test_addresses_and_dates_are_the_sites_own(tmp_path):
    entry = f'<entry xml:base="/2019/"><content>{ONE}</content><link rel="enclosure" href="a.jpg"/></entry>'
    assert [*load(write(tmp_path / "a", f'<feed xml:base="https://news.invalid/x">{entry}</feed>')).pairs] == [
        "https://news.invalid/2019/a.jpg"
    ]
    evening = {"html": PLAIN, "published_at": "2019-05-07T01:00:00.000Z"}
    exports = (
        ghost(evening, settings=[{"key": "timezone", "value": "America/Chicago"}]),
        NINJS | {"versionCreated": "2019-05-06T20:00:00-05:00"},
    )
    assert [load(write(tmp_path / "b", export)).records[0].date for export in exports] == ["2019-05-06"] * 2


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
        (FEED.format("<item><b></item>"), "not valid XML"),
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
