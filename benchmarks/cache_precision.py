"""Does a cache of one byte a number cost CIDEr? One trained decoder drafts the test split from it, and from float32.

python -m benchmarks.cache_precision SOURCE DATA_DIR --preset newsroom
"""

import argparse
import dataclasses
from functools import cache

import luigi
import numpy as np

import tasks
from benchmarks.speed.measuring import centred_cosine
from pipeline.drafting.workload import Workload
from pipeline.features.image_encoders import ResNetEncoder
from pipeline.features.text_encoder import TextEncoder
from pipeline.runtime.hardware import Hardware
from pipeline.scoring.bootstrap import Estimate, estimate
from pipeline.scoring.metrics import Corpus, cider
from pipeline.writers.brief import Brief
from pipeline.writers.cache import FeatureCache, SampleKeys
from pipeline.writers.decoder import DecoderWriter
from warehouse.items.features import LEVELS, Quantised
from warehouse.items.photos import Photo
from warehouse.layout import PHOTOS
from warehouse.trained.runs import RunFolder


def unrounded(values):
    """With these bounds, each code stands for itself."""
    return Quantised(values, np.array([[0], [LEVELS]], np.float16).repeat(values.shape[1], 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("data_dir")
    parser.add_argument("--preset", default="newsroom")
    plain = {"candidates": 0, "image_encoder": "resnet50", "find_subject": False, "vision_model": "none"}
    task = tasks.TrainDecoder(**vars(parser.parse_args()), **plain)
    assert luigi.build([task], local_scheduler=True)
    settings, build, exact = task.settings, task.of(tasks.BuildFeatures), Hardware("auto", "float32")
    stored, photos = (
        FeatureCache(task.data, build.stores, settings.decoder.input_names),
        task.data.store(PHOTOS, build.stores[PHOTOS]),
    )
    text, image = TextEncoder(settings.text, exact), ResNetEncoder(settings.images, exact)
    writer = DecoderWriter(RunFolder(task.result.folder), settings.decoding, exact)
    workload = Workload(task.data, build, task.of(tasks.Ingest).folder, settings)
    cosines, briefs = {"articles": [], "photos": []}, {"cache": [], "float32": []}
    references, articles = [], []

    @cache
    def read(tokens):
        return text.read([list(tokens)])[0].numpy()

    for story, samples in workload.stories():
        for sample in samples:
            if not (workload.is_wanted(sample) and sample.caption and sample.download_key):
                continue
            cached = stored[SampleKeys.of(sample)]
            vectors = read(tuple(cached.items["text"].tokens[1:-1].tolist()))
            (grid,) = image.grids([Photo.unpack(photos[sample.download_key]).jpeg]).cpu().numpy()
            cosines["articles"].append(centred_cosine(cached.items["text"].vectors, vectors))
            cosines["photos"].append(centred_cosine(cached.items["image"].vectors, grid))
            article = dataclasses.replace(cached.items["text"], **unrounded(vectors)._asdict())
            fresh = cached._replace(items=cached.items | {"image": unrounded(grid), "text": article})
            briefs["cache"].append(Brief(story, cached))
            briefs["float32"].append(Brief(story, fresh))
            references.append(sample.caption)
            articles.append(sample.article_id)

    captions = {name: [written.text for (written,) in writer.write(own, 1)] for name, own in briefs.items()}
    corpora = {name: Corpus(captions=own, references=references) for name, own in captions.items()}
    scores = {name: estimate([cider(corpus)], articles, 1000)["cider"] for name, corpus in corpora.items()}
    scores["difference"] = Estimate(*(a - b for a, b in zip(*scores.values(), strict=True)))
    for name, score in scores.items():
        print("CIDEr, {}: {:.2f} ({:.2f} to {:.2f})".format(name, score.value, *score.interval))
    print(f"Equal captions: {sum(a == b for a, b in zip(*captions.values(), strict=True))} of {len(references)}")
    for name, own in cosines.items():
        print(f"Centred cosine, {name}: {np.mean(own):.6f}, at worst {min(own):.6f}")


if __name__ == "__main__":
    main()
