"""Do the engines' features cost likelihood? `python -m benchmarks.engine_likelihood DATA_DIR`.

The newest `newsroom` run reads the validation captions, once from the cache and once from features made in float32.
"""

import math
import sys
from itertools import groupby

import numpy as np
import torch

from models.context import PAD, State
from pipeline.captioner import Captioner, features_of
from pipeline.drafting.draft import DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.subject_drafter import subjects_for
from pipeline.writers.batches import MAX_CAPTION_TOKENS, padded
from pipeline.writers.cache import FeatureCache, SampleKeys
from pipeline.writers.photo_position import Focus
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild, current_output
from warehouse.tables.schemas import SAMPLES


@torch.inference_mode()
def log_likelihood(drafter, text, photos, captions):
    """Each photo is read for its likeliest subject."""
    requests = [DraftRequest(text, each.labels, each.position, None, Facts()) for each in photos]
    focused = [
        photo._replace(focus=Focus.on(subjects_for(request, ranking, 1)[0], ranking))
        for photo, request, ranking in zip(photos, requests, drafter.rankings(text, photos), strict=True)
    ]
    return float(
        drafter.decoder.model.log_likelihoods(captions, State(*drafter.decoder.prompt(focused, requests))).sum()
    )


def main(folder):
    data, captioner = DataDir.at(folder), Captioner("newsroom", folder, precision="float32")
    build, current, drafter = current_output(data), CurrentBuild(data), captioner.drafter
    cache, totals, tokens = FeatureCache(data, build.stores, captioner.settings.features_read), np.zeros(2), 0
    samples = sorted((x for x in SAMPLES.read(build.folder) if x.split == "val"), key=lambda x: x.article_key)
    bodies = current.bodies(samples)
    for _, group in groupby(samples, lambda x: x.article_key):
        first, *_ = group = list(group)
        text, cached = (
            "\n".join(filter(None, (first.headline, bodies[first.sample_id]))),
            [cache[SampleKeys.of(x)] for x in group],
        )
        jpegs = [current.jpeg(x) for x in group]
        fresh = features_of(captioner.encoders, captioner.settings, jpegs, text, cached[0].labels, cached[0].position)
        fresh = [old._replace(items=new.items) for old, new in zip(cached, fresh, strict=True)]
        ids = (drafter.decoder.tokens.caption(x.caption, MAX_CAPTION_TOKENS, leading_space=True) for x in group)
        captions = padded([*map(np.array, ids)], PAD)[0]
        totals += [log_likelihood(drafter, text, photos, captions) for photos in (cached, fresh)]
        tokens += int((captions != PAD).sum())
    print("Bits a token: {:.4f} from the cache, {:.4f} from float32".format(*-totals / tokens / math.log(2)))


if __name__ == "__main__":
    main(sys.argv[1])
