"""Read the examples, tables and inline code of the README and the pages under docs/."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
SHELLS = ("", "sh", "bash")
LISTINGS = ("text", "json", "ini")


@dataclass(frozen=True)
class Command:
    """One command of a shell block."""

    text: str


@dataclass(frozen=True)
class Code:
    """A whole block in another language."""

    language: str
    text: str


@dataclass(frozen=True)
class Table:
    """The first column of a table: its heading, and the inline code in its cells."""

    heading: str
    names: list[str]


@dataclass(frozen=True)
class Section:
    """What stands between one heading and the next, in the page's order."""

    parts: list[Command | Code | Table]
    inline_code: list[str]

    @property
    def commands(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, Command)]


def _inline_code(node: SyntaxTreeNode) -> list[str]:
    return [each.content for each in node.walk() if each.type == "code_inline"]


def _table(node: SyntaxTreeNode) -> Table:
    heading, *cells = (row.children[0] for row in node.walk() if row.type == "tr")
    names = [name for cell in cells for name in _inline_code(cell)]
    return Table(heading.children[0].content, names)


def _examples(block: SyntaxTreeNode) -> list[Command] | list[Code]:
    language = block.info.strip() if block.type == "fence" else ""
    if language in LISTINGS:
        return []
    if language not in SHELLS:
        return [Code(language, block.content)]
    lines = block.content.replace("\\\n", "").splitlines()
    return [Command(line) for line in lines if line.strip() and not line.startswith("#")]


class Page:
    def __init__(self, path: Path):
        self.path = path
        self.name = path.stem.lower().replace("-", "_")
        self.text = path.read_text(encoding="utf-8")
        self.sections = [Section([], [])]
        document = SyntaxTreeNode(MarkdownIt("commonmark").enable("table").parse(self.text))
        for node in document.walk():
            if node.type == "heading":
                self.sections.append(Section([], []))
            elif node.type in ("fence", "code_block"):
                self.sections[-1].parts.extend(_examples(node))
            elif node.type == "table":
                self.sections[-1].parts.append(_table(node))
            elif node.type == "code_inline":
                self.sections[-1].inline_code.append(node.content)

    @property
    def parts(self) -> list[Command | Code | Table]:
        return [part for section in self.sections for part in section.parts]

    @property
    def commands(self) -> list[str]:
        return [command for section in self.sections for command in section.commands]

    @property
    def inline_code(self) -> list[str]:
        return [code for section in self.sections for code in section.inline_code]

    def table(self, heading: str) -> Table:
        (found,) = (part for part in self.parts if isinstance(part, Table) and part.heading == heading)
        return found

    @property
    def anchors(self) -> set[str]:
        headings = re.findall(r"^#+ (.*)", self.text, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


PAGES = {page.name: page for page in map(Page, [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))])}
