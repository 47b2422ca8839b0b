"""Write docs/settings.md and docs/tables.md from the code: `python docs/generate.py`."""

import dataclasses
import datetime
from pathlib import Path

from pipeline.settings import GROUPS
from pipeline.settings.fields import flag, shown
from pipeline.settings.presets import PRESETS
from warehouse.tables.schemas import TABLES

_NOTE = "<!-- Written by docs/generate.py. Edit the code, then run that. -->"
_SETTINGS = """# Settings

Give a setting as a flag of `luigi` or `joganic status` (`--text-tokens 800`), under `[joganic]` in `luigi.cfg`
(`text_tokens = 800`), or as a keyword of a task (`BuildFeatures(text_tokens=800)`). A flag overrides the file, and the
file overrides the preset. Switches take `true` or `false`. The defaults below are the preset `base`."""
_TABLES = """# Tables

Each table is a folder of Parquet files under `tables/` in the data directory, and needs no code of this project:

```python
import dask.dataframe as dd

builds = dd.read_parquet("data/tables/builds")[["build", "published"]]
scores = dd.read_parquet("data/tables/scores").merge(builds).query("metric == 'cider'").compute()
print(scores[scores.published == scores.published.max()])  # the last build that was scored
```

A run that has captioned several builds has rows for each of them, so join `captions` to `samples` on `build` and
`sample_id`. See also [the worked questions](analysis.md). A `?` after a type means that the column may be null."""
_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool", datetime.datetime: "timestamp, UTC"}


def _shown(value: object) -> str:
    return "empty" if value == "" else f"`{shown(value)}`"


def settings_page() -> str:
    lines = [_NOTE, _SETTINGS]
    for group in GROUPS.values():
        lines += [f"\n## {group.__doc__}\n", "| Flag | Default | Other presets | Meaning |", "|---|---|---|---|"]
        for field in dataclasses.fields(group):
            others = (f"{name}: {_shown(of[field.name])}" for name, of in PRESETS.items() if field.name in of)
            choices = ", ".join(map(_shown, field.metadata["choices"]))
            meaning = field.metadata["description"] + (f". One of {choices}" if choices else "")
            lines.append(f"| `{flag(field.name)}` | {_shown(field.default)} | {'; '.join(others)} | {meaning} |")
    return "\n".join(lines) + "\n"


def tables_page() -> str:
    lines = [_NOTE, _TABLES]
    for name, table in TABLES.items():
        lines += [f"\n## `{name}`\n", f"{table.row.__doc__}\n", "| Column | Type | Meaning |", "|---|---|---|"]
        for column in table.columns:
            kind = "timestamp of a day" if column.is_day else _TYPES[column.kind]
            lines.append(f"| `{column.name}` | {kind}{'?' if column.nullable else ''} | {column.description} |")
    return "\n".join(lines) + "\n"


PAGES = {"settings.md": settings_page, "tables.md": tables_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write())
