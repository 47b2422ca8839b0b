"""The drafts that go back to the desk."""

from collections import defaultdict
from typing import NamedTuple

from pipeline.drafting.trace import UNTRACED
from pipeline.settings.templates import guidance_name
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.tables.lookup import caption_parts
from warehouse.tables.schemas import CAPTIONS, TRACES, Caption, Sample


class DeskDraft(NamedTuple):
    sample: Sample
    draft: Caption
    check: str  # what its editor should look at


def desk_drafts(data: DataDir, build: CurrentBuild, run: str, guidance: str, *, everything: bool) -> list[DeskDraft]:
    """The run's drafts for the current build: those of photos without a caption, or `everything`."""
    if not (parts := caption_parts(data, run, None, guidance_name(guidance)).get(build.name)):
        raise JoganicError(
            f"{run} has not captioned the current build. Run `GenerateCaptions --run {run}` on its source."
        )
    drafts = {
        row.sample_id: row for part in parts for row in CAPTIONS.read_part(part) if everything or row.reference is None
    }
    if not drafts:
        raise JoganicError(f"Every photo that {run} drafted has a published caption. To export those too, pass --all.")
    checks = defaultdict(list)
    for part in parts:
        for trace in TRACES.read_part(TRACES.path(data.tables, part.stem)):
            if trace.source == UNTRACED:
                checks[trace.sample_id].append(f"Not in the article: {trace.text}")
    for name, draft in drafts.items():
        checks[name] += [f"No {why}" for why in (draft.unmet or "").split("; ") if why]
        checks[name] += [draft.checks] if draft.checks else []
    return [DeskDraft(sample, drafts[name], "; ".join(checks[name])) for name, sample in build.samples(drafts).items()]
