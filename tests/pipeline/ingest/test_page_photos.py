"""Which of a page's photos are the story's, and which words are whose. All text is model-written."""

import base64
import json
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.reading.page import parse_page
from tests.pipeline.ingest.importing import BODY, CAPTION, load, write
from warehouse.errors import JoganicError
from warehouse.layout import embedded_path

PARAGRAPHS = "".join(f"<p>{line}</p>" for line in BODY)
IMG, WORDS = '<img src="ferry.jpg">', f"<figcaption>{CAPTION}</figcaption>"
FIGURE = f"<figure>{IMG}{WORDS}</figure>"
OTHER = '<figure><img src="other.jpg"><figcaption>A bakery on Quay Street.</figcaption></figure>'


def page(story=FIGURE + PARAGRAPHS, before="", after="", head=""):
    article = f"<article><h1>Ferry Returns</h1>{story}</article>"
    return f"<!doctype html><html><head>{head}</head><body><main>{before}{article}{after}</main></body></html>"


def read(tmp_path, content, **options):
    result = load(write(tmp_path / "page.html", content), tmp_path, **options)
    assert [*result.texts.values()] == ["\n".join(["Ferry Returns", *BODY])]
    return [(each.image, each.caption, each.credit, each.position) for each in result.records]


TEASERS = "".join(f"<p>Story {number}: the council argued for hours about parking meters.</p>" for number in range(9))
LINKED = {
    "@graph": [{"@type": "NewsArticle", "image": {"@id": "#a"}}, {"@id": "#a", "url": "ferry.jpg", "caption": CAPTION}]
}
BOXES = {
    "a stand-in first": f'<figure><img src="/static/grey.png">{IMG}{WORDS}</figure>',
    "lazy": f'<figure><img src="data:," data-flickity-lazyload="ferry.jpg">{WORDS}</figure>',
    "noscript": f'<figure><img src="blank.gif"><noscript>{IMG}</noscript>{WORDS}</figure>',
    "srcset": f'<figure><picture><source srcset="ferry.jpg 600w, big.jpg 2000w"><img></picture>{WORDS}</figure>',
    "in a button": f"<button>{FIGURE}</button>",
    "linked to itself": f'<figure><a href="ferry-big.jpg">{IMG}</a>{WORDS}</figure>',
    "no figure": f'<div>{IMG}<p class="image-caption">{CAPTION}</p></div>',
    "no box": f'<p>{IMG}</p><p class="cutline">{CAPTION}</p>',
    "nothing named": f'<div class="x1"><div><picture>{IMG}</picture></div><div class="k2">{CAPTION}</div></div>',
    "no figcaption": f'<figure>{IMG}<div class="photoCaption">{CAPTION}</div></figure>',
    "a hidden label": f'<figure>{IMG}<figcaption><span class="sr-only">Image:</span> {CAPTION}</figcaption></figure>',
    "a counter": f"<figure>{IMG}<figcaption><span>2<i>of</i>4</span>{CAPTION}"
    "<button>Hide</button></figcaption></figure>",
    "shown twice": FIGURE + FIGURE.replace("ferry.jpg", "ferry-1024x683.jpg"),
    "beside a portrait": f'<div class="author-bio">{OTHER}</div>{FIGURE}',
    "beside a logo": f'<figure><img src="logo.png" width="80" height="20"></figure>{FIGURE}',
    "beside a video": f'{FIGURE}<figure><video></video><img src="still.jpg"><figcaption>A film.</figcaption></figure>',
}
PAGES = {name: page(box + PARAGRAPHS) for name, box in BOXES.items()} | {
    "lead before the article": page(PARAGRAPHS, before=f"<div>{FIGURE}</div>"),
    "teaser": page(after=f'<h2>Latest</h2><a href="/bakery">{OTHER}</a>'),
    "another article": page(after=f"<article>{OTHER}</article>"),
    "JSON-LD": page(PARAGRAPHS, head=f'<script type="application/ld+json">{json.dumps(LINKED)}</script>'),
    "named after the sidebar": page(f'<div class="has-sidebar">{FIGURE}{PARAGRAPHS}</div>'),
    "body in divs": page(FIGURE + PARAGRAPHS.replace("p>", "div>")),
    "several containers": page(FIGURE + "".join(f'<div class="c{at}"><p>{x}</p></div>' for at, x in enumerate(BODY))),
    "outweighed": page(f'{FIGURE}<div itemprop="articleBody">{PARAGRAPHS}</div>', after=f"<div>{TEASERS}</div>"),
}


@pytest.mark.parametrize("name", PAGES)
def test_each_layout_gives_the_same_record(tmp_path, name):
    assert read(tmp_path, PAGES[name]) == [("ferry.jpg", CAPTION, None, 0)]


@pytest.mark.parametrize(
    ("words", "caption", "credit"),
    [
        (f"{CAPTION}<span>Credit: Cy Orr</span>", CAPTION, "Cy Orr"),
        (f"<span>{CAPTION}</span><span><span>Credit...</span><span>Cy Orr</span></span>", CAPTION, "Cy Orr"),
        (f"{CAPTION} <cite>Cy Orr</cite>", CAPTION, "Cy Orr"),
        (f'<div class="caption__text">{CAPTION}</div><div class="caption__credit">Cy Orr</div>', CAPTION, "Cy Orr"),
        ("REUTERS/Cy Orr", None, "REUTERS/Cy Orr"),
        ("Capt. <span>Ilse Varga</span>", "Capt. Ilse Varga", None),
        ("A page of <cite>The Ansley Post</cite>", "A page of The Ansley Post", None),
    ],
)
def test_a_credit_is_told_by_its_markup(tmp_path, words, caption, credit):
    figure = f"<figure>{IMG}<figcaption>{words}</figcaption></figure>"
    assert read(tmp_path, page(figure + PARAGRAPHS)) == [("ferry.jpg", caption, credit, 0)]


SHAPES = (
    '<figure><img src="{0}.jpg">{1}</figure>',
    '<div class="slide"><div><img data-src="{0}.jpg"></div>{1}</div>',
    '<figure class="gallery"><figure><img src="{0}.jpg">{1}</figure></figure>',
)


@given(st.lists(st.tuples(st.sampled_from(SHAPES), st.booleans(), st.integers(0, 2)), min_size=1, max_size=6))
def test_no_caption_goes_to_a_neighbours_photo(photos):
    places = [""] * 3
    for at, (shape, has_caption, position) in enumerate(photos):
        places[position] += shape.format(at, f"<figcaption>Boat {at} at sea.</figcaption>" * has_caption)
    figures = parse_page(
        page("".join(f"{place}<p>{line}</p>" for place, line in zip(places, BODY, strict=True)))
    ).figures
    assert {(each.addresses[0], each.caption, each.position) for each in figures if each.caption} == {
        (f"{at}.jpg", f"Boat {at} at sea.", position)
        for at, (_, has_caption, position) in enumerate(photos)
        if has_caption
    }


def test_a_page_saved_as_one_file_brings_its_photo(tmp_path):
    photo = bytes(range(256)) * 2
    inline = page().replace("ferry.jpg", f"data:image/jpeg;base64,{base64.b64encode(photo).decode()}")
    message = EmailMessage()
    message["From"] = "<Saved by a browser>"
    message.set_content(page(), "html", cte="quoted-printable", headers=["Content-Location: https://news.invalid/a"])
    message.add_related(photo, "image", "jpeg", headers=["Content-Location: https://news.invalid/ferry.jpg"])
    (found,) = read(tmp_path, inline)
    assert read(tmp_path, message.as_bytes()) == [found]
    assert embedded_path(tmp_path / "fetched", found[0]).read_bytes() == photo


def test_a_paragraph_beside_an_image_is_no_caption_and_what_is_left_out_is_counted(tmp_path):
    gallery = "<div class=gallery-caption>Scenes from the first crossing of the year.</div>"
    story = f'{FIGURE}<p>{BODY[0]}</p><p><img src="map.jpg">{BODY[1]}</p>{gallery}<p>{BODY[2]}</p>'
    assert read(tmp_path, page(story)) == [("ferry.jpg", CAPTION, None, 0)]
    assert parse_page(page(story.replace("map.jpg", "ferry.jpg"))).notices == (("caption without its photo", "1"),)
    assert ("images without a caption left out", "1") in parse_page(page(story)).notices


def test_the_encoding_of_a_part_of_one_file_is_honoured(tmp_path):
    message = EmailMessage()
    message["From"] = "<Saved by a browser>"
    message.set_content(page().replace(CAPTION, "Łukasz Dvořák steers."), "html", charset="windows-1250")
    message.make_related()
    assert read(tmp_path, message.as_bytes())[0][1] == "Łukasz Dvořák steers."


@pytest.mark.parametrize(("declared", "saved"), [("windows-1250", "cp1250"), ("windows-1250", "utf-8"), ("", "utf-16")])
def test_a_declared_encoding_is_honoured(tmp_path, declared, saved):
    content = page(head=f'<meta charset="{declared}">').replace(CAPTION, "Łukasz Dvořák steers.")
    assert read(tmp_path, content.encode(saved))[0][1] == "Łukasz Dvořák steers."


@pytest.mark.parametrize(
    ("story", "cause"),
    [("<div>" * 300, "nests"), ("<div>" * 100_000, "nests"), ("<br>" * 200_000, "tags"), (IMG * 2001, "images")],
    ids=range(4),
)
def test_a_page_past_a_limit_is_refused(story, cause):
    with pytest.raises(JoganicError, match=cause):
        parse_page(page(story))
