"""Printing the time and disk that the stages still to run would need."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.estimates import disk
from pipeline.estimates.duration import DataSizes, expected_seconds, readable_time
from pipeline.plan_ablation.variants import VARIANTS, chosen_variants, why_not_applicable
from pipeline.settings import Settings
from pipeline.support.runtime.hardware import Hardware
from pipeline.support.text_tables import aligned, readable_bytes
from pipeline.support.workspace import Workspace
from warehouse.errors import JoganicError
from warehouse.stages.manifest import WorkSummary

log = logging.getLogger(__name__)


class Pending(NamedTuple):
    stage: str
    settings: Settings
    shared_tokens: int  # articles of up to this many tokens are encoded by another of the stages


def plan_ablation(workspace: Workspace, ingested: Path, pending: Sequence[Pending], needed_bytes: int) -> WorkSummary:
    hardware, variants = Hardware.of(workspace.settings.build), chosen_variants(workspace.settings)
    rate = hardware.matrix_rate(0.3) / (2 if hardware.device.type == "cuda" else 1)
    by_limit, times, left_out = {}, defaultdict(list), defaultdict(list)
    for stage, settings, shared_tokens in pending:
        if (limit := settings.text.text_tokens) not in by_limit:
            by_limit[limit] = DataSizes.read(ingested, settings)
        try:
            times[stage].append(expected_seconds(stage, by_limit[limit].longer_than(shared_tokens), settings, rate))
        except JoganicError as error:  # a model's config cannot be had
            left_out[f"the forecast met an error: {error}"].append(f"the time of {stage}")
    for name in VARIANTS if "all" in workspace.settings.ablation.variants.lower() else ():
        left_out[why_not_applicable(name, workspace.settings) or ""].append(name)
    rows = [[name, str(len(each)), readable_time(sum(each)) if any(each) else "-"] for name, each in times.items()]
    seconds, free = sum(map(sum, times.values())), disk.free_bytes(workspace.data.root)
    lines = [
        f"Variants and seeds: {', '.join(f'{name}:{seeds}' for name, seeds in variants.items())}",
        *(f"Left out: {', '.join(names)}, since {reason}" for reason, names in left_out.items() if reason),
        aligned([["stage", "to run", "time"], *rows], left=1),
        f"Expect about {readable_time(seconds)} on {hardware.describe()}, without downloads and Wikipedia2Vec,",
        f"and up to {readable_bytes(needed_bytes)} of disk; {readable_bytes(free)} is free.",
    ]
    log.info("%s", "\n".join(lines))
    return WorkSummary(computed=len(pending), figures={"seconds": seconds, "bytes": needed_bytes})
