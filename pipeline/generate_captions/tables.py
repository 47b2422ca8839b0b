"""Drafts as a run's tables."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pipeline.drafting.draft import Draft
from pipeline.generate_captions.workload import Assignment
from warehouse.hashing import digest
from warehouse.tables.parts import drafts_part
from warehouse.tables.schemas import CAPTIONS, TRACES, Caption, Trace, alpha_columns
from warehouse.tables.table import TableWriter


def write_drafts(folder: Path, run: str, drafted: Iterable[tuple[Assignment, Draft]]) -> str:
    """Write a part of `captions` and of `traces` for each split and guidance. Return the captions' digest."""
    writers: dict[str, tuple[TableWriter[Caption], TableWriter[Trace]]] = {}
    with ExitStack() as stack:
        for (sample, guidance, request, _), draft in drafted:
            part = drafts_part(run, sample.build, sample.split, guidance, captioned=sample.caption is not None)
            if part not in writers:
                writers[part] = (
                    stack.enter_context(CAPTIONS.writer(folder, part)),
                    stack.enter_context(TRACES.writer(folder, part)),
                )
            keys: dict[str, Any] = {
                "run": run,
                "build": sample.build,
                "sample_id": sample.sample_id,
                "split": sample.split,
            }
            row = Caption(
                **keys,
                **alpha_columns(draft.alpha),
                article_id=sample.article_id,
                guidance=guidance,
                caption=draft.caption,
                unchosen=draft.unchosen,
                reference=sample.caption,
                template="+".join(draft.components) or "none",
                unmet="; ".join(f"{name}: {why}" for name, why in draft.unmet.items()) or None,
                supplied="+".join(request.facts.supplied()) or None,
                untraced=len(draft.untraced),
                confidence=draft.confidence,
                checks="; ".join(draft.checks) or None,
                people=json.dumps(draft.people, ensure_ascii=False) if draft.people else None,
            )
            writers[part][0].add(row)
            for traced in draft.traces:
                writers[part][1].add(Trace(**keys, guidance=guidance, **traced._asdict()))
    return digest({part: captions.digest for part, (captions, _) in writers.items()})
