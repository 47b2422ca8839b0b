import json

import pytest

from tests.pipeline.ingest.importing import load, write

LEAD, BOAT = "https://example.org/lead.jpg", "https://example.org/boat.jpg"
TEXT = "Pier Reopens\nThe pier reopened on Monday.\nZoë Li came by ferry."
BOT_CHECK = "<html><body><p>Please enable JS and disable any ad blocker</p></body></html>"


def page(story, after=""):
    return f"""<!DOCTYPE html><html><head><meta property="og:url" content="https://example.org/news/pier/">
    <meta property="article:published_time" content="2019-04-09T10:00:00Z"></head><body><nav><p>Menu</p></nav>
    <article><header><h1>Pier Reopens</h1><p>By Cy Orr</p></header>{story}</article>{after}</body></html>"""


def nyt_figure(url, caption):
    return f"""<figure itemid="{url}"><figcaption><span>{caption}</span>
    <span itemprop="copyrightHolder"><span>Credit...</span>Cy Orr</span></figcaption></figure>"""


def script_page():
    def image(url, caption):
        crops = [{"renditions": [{"url": "https://example.org/thumb.jpg", "width": 75}, {"url": url, "width": 600}]}]
        media = {"__typename": "Image", "caption": {"text": caption}, "credit": "Cy Orr", "crops": crops}
        return {"__typename": "ImageBlock", "media": media}

    def paragraph(*parts):
        return {"__typename": "ParagraphBlock", "content": [{"text": part} for part in parts]}

    content = [
        {"__typename": "HeaderBasicBlock", "ledeMedia": image(LEAD, "Ana Ruiz."), "summary": "UNSET"},
        paragraph("The pier ", "reopened on Monday."),
        image(BOAT, "The ferry."),
        paragraph("Zoë Li came by ferry."),
    ]
    data = json.dumps({"initialData": {"data": {"article": {"sprinkledBody": {"content": content}}}}})
    static = (
        nyt_figure(LEAD, "Ana Ruiz.")
        + '<div class="StoryBodyCompanionColumn"><p>The pier reopened on Monday.</p></div>'
    )
    return page(static, f"""<script>window.__preloadedData = {data.replace('"UNSET"', "undefined")};</script>""")


LAYOUTS = {
    "old": page(
        f"""{nyt_figure(LEAD, "Ana Ruiz.")}<p class="story-body-text">The pier reopened on Monday.</p>
        <p>Advertisement</p>
        {nyt_figure(BOAT, "The ferry.")}<p class="story-body-text">Zoë Li came by ferry.</p>"""
    ),
    "new": page(
        f"""{nyt_figure(LEAD, "Ana Ruiz.")}
        <div class="StoryBodyCompanionColumn"><p>The pier reopened on Monday.</p></div>
        <figure><picture><source srcset="{BOAT} 600w,{LEAD} 2048w"></picture>
        <figcaption>The ferry.<span class="credit">Credit Cy Orr</span></figcaption></figure>
        <div class="StoryBodyCompanionColumn"><p>Zoë Li came by ferry.</p></div>"""
    ),
    "script": script_page(),
    "wordpress": page(
        """<figure><img src="/lead.jpg"><figcaption>Ana Ruiz. (Cy Orr)</figcaption></figure>
        <div class="entry-content"><p>The pier <a href="/">reopened</a> on<br>Monday.</p><p>The ferry.</p>
        <div class="wp-caption"><img src="data:," data-src="../../boat.jpg">
        <p class="wp-caption-text">The ferry.<span class="photo-credit">Cy Orr</span></p></div>
        <ul><li>Zoë Li came by ferry.<figure><iframe></iframe><figcaption>A video.</figcaption></figure></li></ul>
        <div class="related-posts"><figure><img src="/x.jpg"><figcaption>Other.</figcaption></figure></div></div>""",
        f'<div id="comments"><p>{"A long comment. " * 20}</p></div>',
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    result = load(write(tmp_path / "page", LAYOUTS[layout]))
    assert [*result.texts.values()] == [TEXT]
    assert {(r.image, r.caption, r.credit, r.position, r.date) for r in result.records} == {
        (LEAD, "Ana Ruiz.", "Cy Orr", 0, "2019-04-09"),
        (BOAT, "The ferry.", "Cy Orr", 1, "2019-04-09"),
    }


def test_a_folder_uses_saved_photos_and_accounts_for_every_page(tmp_path):
    figure = '<figure><img src="Pier%20Reopens_files/a.jpg"></figure><p>The pier reopened.</p>'
    write(tmp_path / "2019/Pier Reopens.htm", page(figure))
    write(tmp_path / "2019/Pier Reopens_files/a.jpg", b"")
    write(tmp_path / "2019/Pier Reopens_files/ad.html", page("<p>Buy.</p>"))
    write(tmp_path / "blocked.html", BOT_CHECK)
    write(tmp_path / "brief.html", page("<p>No picture.</p>"))
    write(tmp_path / "empty.html", "")
    result = load(tmp_path)
    assert result.pairs == {"2019/Pier Reopens_files/a.jpg": None}
    assert result.reasons == {
        "blocked.html": "blocked by a bot check",
        "brief.html": "no photo",
        "empty.html": "no article",
    }
