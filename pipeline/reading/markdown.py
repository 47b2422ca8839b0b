"""Turns Markdown into lines of HTML. Each block stays on the line where it began, so `position` keeps its meaning."""

import html
import re
import tomllib
from functools import cache
from typing import Any

from pipeline.reading.figures import figure_html

# What shows a body to be Markdown: "![Ferry](", "[fares](/", "{{< figure "
PHOTO_OR_LINK = re.compile(r"!\[[^][\n]{0,2000}+\]\(|\[[^][\n]{1,200}+\]\((?:https?:)?/|\{\{[<%] ?figure ")
MAX_FRONT_MATTER = 2**16
# "---\ntitle: Ferry\n---\n" in YAML, or between "+++" in TOML
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*+\n(.*?)^(?:\1|\.\.\.)[ \t]*+$\n?", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"\s*+# ++([^\n]*+)")  # "# Ferry Returns"
_TEMPLATE_TAG = re.compile(r"\{\{[<%]([^{}]{0,3000})[>%]\}\}|\{%[^{}]{0,3000}%\}")  # "{{< figure >}}", "{% toc %}"
_ATTRIBUTE = re.compile(r'\b(\w{1,20})="([^"]*)"')  # 'src="a.jpg"'
_ITALICS = r"<em>((?:(?!</?em>).)*+)</em>"
# '<a href="x"><img src="a.jpg"></a> <em>The ferry.</em>', in which the link and the italics are optional
_IMAGE = re.compile(rf"(?:<a [^<>]*+>)?(<img [^<>]*+>)(?:</a>)?\s*+(?:{_ITALICS}\s*+$)?")


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt().enable("table")


def attributes_in(tag: str) -> dict[str, str]:
    return dict(_ATTRIBUTE.findall(tag))


def _template_tag_as_html(tag: re.Match[str]) -> str:
    """Return Hugo's tag for a photo as a figure. Any other tag leaves only its line breaks."""
    line_breaks = "\n" * tag[0].count("\n")
    given = attributes_in(tag[1] or "")
    if "src" not in given or tag[1].split()[0] not in ("figure", "img", "image", "picture"):
        return line_breaks
    caption = html.escape(given.get("caption") or given.get("title") or "")
    return figure_html(given["src"], caption, given.get("attr")) + line_breaks


def _image_as_figure(image: re.Match[str]) -> str:
    """Return a figure, captioned by the italics after the photo, or else its title, or else a phrase in `alt`."""
    given = attributes_in(image[1])
    phrase = given["alt"] if given.get("alt", "").count(" ") > 1 else ""
    return f"<figure>{image[1]}<figcaption>{image[2] or given.get('title') or phrase}</figcaption></figure>"


def html_lines(text: str) -> str:
    # Where no blank line parts the paragraphs, each line is one. Doubling the line breaks tells the parser so.
    spacing = 1 if re.search(r"\n[ \t]*+\n", text.strip()) else 2
    source = _TEMPLATE_TAG.sub(_template_tag_as_html, text).replace("\n", "\n" * spacing)
    lines = [""] * (source.count("\n") + 1)
    references: dict[str, Any] = {}
    bare_photo_line = None  # the line of the block before, if that was only a photo with no italics
    for token in _parser().parse(source, references):
        if token.type == "html_block":
            lines[token.map[0] // spacing] = " ".join(token.content.split())
        elif token.type == "inline" and token.map:
            number = token.map[0] // spacing
            block = " ".join(_parser().renderer.renderInline(token.children, _parser().options, references).split())
            if bare_photo_line is not None and re.fullmatch(_ITALICS, block):  # it is that photo's caption
                number = bare_photo_line
            lines[number] = f"{lines[number]} {block}".strip()
            is_bare_photo = "<img " in block and "<em>" not in block and not _IMAGE.sub("", block)
            bare_photo_line = number if is_bare_photo else None
    for number, line in enumerate(lines):
        if not line.startswith(("<figure", "<div", "<p")):
            lines[number] = _IMAGE.sub(_image_as_figure, line)
    return "\n".join(lines)


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the fields of a post's front matter, and its body. A heading that comes first is its title."""
    import yaml

    fields: Any = {}
    if front_matter := _FRONT_MATTER.match(text):
        fence, content = front_matter.groups()
        text = text[front_matter.end() :]
        try:
            if len(content) > MAX_FRONT_MATTER:
                raise ValueError(f"it is over {MAX_FRONT_MATTER:,} characters")
            if fence == "---" and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(content)):
                raise ValueError("YAML's aliases are not expanded")
            # BaseLoader keeps every value as text: a title such as "No" must not become a truth value.
            fields = yaml.load(content, yaml.BaseLoader) if fence == "---" else tomllib.loads(content)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise ValueError(f"its front matter cannot be read ({' '.join(str(error).split())})") from None
    if not isinstance(fields, dict):
        fields = {}
    if heading := _HEADING.match(text):
        return {"title": heading[1].strip("#*_ ")} | fields, text[heading.end() :]
    return fields, text
