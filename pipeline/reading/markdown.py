"""Markdown as lines of HTML, each block on the line where it began, so that `position` keeps its meaning."""

import html
import re
import tomllib
from functools import cache
from typing import Any

MARKS = re.compile(r"!\[[^][\n]{0,2000}+\]\(|\[[^][\n]{1,200}+\]\((?:https?:)?/|\{\{[<%] ?figure ")  # a photo or a link
MAX_FRONT_MATTER = 2**16
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*+\n(.*?)^(?:\1|\.\.\.)[ \t]*+$\n?", re.DOTALL | re.MULTILINE)
_TEMPLATE_TAG = re.compile(r"\{\{[<%]([^{}]{0,3000})[>%]\}\}|\{%[^{}]{0,3000}%\}")  # Hugo's and Jekyll's
_IMAGE = re.compile(r"(?:<a [^<>]*+>)?(<img [^<>]*+>)(?:</a>)?\s*+(?:<em>((?:(?!</?em>).)*+)</em>\s*+$)?")
_ITALIC = re.compile(r"<em>((?:(?!</?em>).)*+)</em>")


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt().enable("table")


def figure_html(address: str, caption: str | None, credit: str | None = None) -> str:
    """`caption` is HTML."""
    words = f"{caption or ''}<span class=credit>{html.escape(credit or '')}</span>"
    return f'<figure><img src="{html.escape(address)}"><figcaption>{" ".join(words.split())}</figcaption></figure>'


def _template_tag(found: re.Match[str]) -> str:
    given = dict(re.findall(r'\b(\w{1,20})="([^"]*)"', found[1] or ""))
    is_photo = "src" in given and found[1].split()[0] in ("figure", "img", "image", "picture")
    caption = html.escape(given.get("caption") or given.get("title") or "")
    return (figure_html(given["src"], caption, given.get("attr")) if is_photo else "") + "\n" * found[0].count("\n")


def _framed(found: re.Match[str]) -> str:
    """The caption is the italics after a photo, else its title, else an alternative text that is a phrase."""
    title, alternative = (re.search(f' {name}="([^"]+)"', found[1]) for name in ("title", "alt"))
    phrase = alternative[1] if alternative and alternative[1].count(" ") > 1 else ""
    return f"<figure>{found[1]}<figcaption>{found[2] or (title[1] if title else phrase)}</figcaption></figure>"


def html_lines(text: str) -> str:
    """Where no blank line parts the paragraphs, each line is one."""
    step = 1 if re.search(r"\n[ \t]*+\n", text.strip()) else 2
    source = _TEMPLATE_TAG.sub(_template_tag, text).replace("\n", "\n" * step)
    lines, photo_at, references = [""] * (source.count("\n") + 1), None, dict[str, Any]()
    for token in _parser().parse(source, references):
        if token.type == "inline" and token.map:
            at = token.map[0] // step
            line = " ".join(_parser().renderer.renderInline(token.children, _parser().options, references).split())
            if photo_at is not None and _ITALIC.fullmatch(line):
                at, line = photo_at, f"{lines[photo_at]} {line}"
                lines[at] = ""
            lines[at] = f"{lines[at]} {line}".strip()
            photo_at = at if "<img " in line and not _IMAGE.sub("", line) and "<em>" not in line else None
        elif token.type == "html_block":
            lines[token.map[0] // step] = " ".join(token.content.split())
    is_html = ("<figure", "<div", "<p")
    return "\n".join(line if line.startswith(is_html) else _IMAGE.sub(_framed, line) for line in lines)


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The fields of a post's YAML or TOML front matter, and its body. A heading that comes first is its title."""
    import yaml

    fields: Any = {}
    if found := _FRONT_MATTER.match(text):
        text = text[found.end() :]
        try:
            if len(found[2]) > MAX_FRONT_MATTER:
                raise ValueError(f"it is over {MAX_FRONT_MATTER:,} characters")
            if found[1] == "---" and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(found[2])):
                raise ValueError("YAML's aliases are not expanded")
            # Every value stays text: a title such as "No" or "1:30" must not become a truth value or a number.
            fields = yaml.load(found[2], yaml.BaseLoader) if found[1] == "---" else tomllib.loads(found[2])
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise ValueError(f"its front matter cannot be read ({' '.join(str(error).split())})") from None
    fields = fields if isinstance(fields, dict) else {}
    if heading := re.match(r"\s*+# ++([^\n]*+)", text):
        return {"title": heading[1].strip("#*_ ")} | fields, text[heading.end() :]
    return fields, text
