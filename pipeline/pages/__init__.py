"""Self-contained HTML pages. Users' text reaches them only escaped, or as JSON that a script puts into text nodes."""

import base64
import hashlib
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FOLDER = Path(__file__).parent


def _as_json(value: object) -> Markup:
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


def write_page(path: Path, name: str, **values: object) -> None:
    """Fill in `name`.html, with its script and the style sheet inside it. The page may load nothing else."""
    environment = Environment(loader=FileSystemLoader(_FOLDER), autoescape=True, undefined=StrictUndefined)
    environment.filters["json"] = _as_json
    shared, own, style = ((_FOLDER / x).read_text(encoding="utf-8") for x in ("shared.js", f"{name}.js", "style.css"))
    script = shared + own
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template(f"{name}.html")
    template.stream(values, script=Markup(script), style=Markup(style), allowed=script_hash).dump(str(path), "utf-8")


def data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def figure_address(figure: "Figure") -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return data_address(content.getvalue(), "image/svg+xml")
