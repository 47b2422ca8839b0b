"""Writes self-contained HTML pages.

Users' text reaches a page only escaped, or as JSON that its script puts into text nodes.
"""

import base64
import hashlib
import json
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

_FOLDER = Path(__file__).parent


def _as_json(value: object) -> Markup:
    """Return JSON that is safe inside a <script> element, which a `<` in a string could end."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return Markup(text.replace("<", "\\u003c"))


def _joined(*file_names: str) -> str:
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in file_names)


def write_page(path: Path, name: str, **values: object) -> None:
    """Fill in `name`.html, with its script and style sheet inside it. Its policy lets only that script run."""
    environment = Environment(loader=FileSystemLoader(_FOLDER), autoescape=True, undefined=StrictUndefined)
    environment.filters["json"] = _as_json
    script = _joined("shared.js", f"{name}.js")
    style = _joined("style.css", f"{name}.css")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template(f"{name}.html")
    page = template.stream(values, script=Markup(script), style=Markup(style), script_hash=script_hash)
    page.dump(str(path), "utf-8")


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
