"""The source's own columns, which `samples` keeps together in `extra`."""

import json

from warehouse.stages.manifest import Build, Output
from warehouse.tables.schemas import CAPTIONS, SAMPLES, Sample

_OURS = {column.name for table in (SAMPLES, CAPTIONS) for column in table.columns} | {"text"}


def extra_columns(build: Output[Build]) -> dict[str, str]:
    """From each one's name in a frame to the source's. They differ where a join with our tables would clash."""
    return {f"source_{name}" if name in _OURS else name: name for name in build.figures.get("extra_columns", ())}


def extra_value(sample: Sample, name: str) -> str | None:
    return json.loads(sample.extra or "{}").get(name)
