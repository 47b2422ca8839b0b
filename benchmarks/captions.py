"""The figures of docs/results.md for one run: `python -m benchmarks.captions SOURCE DATA_DIR [--seed 1] [--swap]`.

SOURCE is JSON Lines with the column `id`. The test photos are drafted with their positions and without. `--swap` drafts
them once more, each with another story's photo, and leaves that build current. Other flags are settings.
"""

import argparse
import json
import tempfile
from pathlib import Path

import luigi
import numpy as np
from scipy.stats import spearmanr

import tasks
from pipeline.labels import label_captions
from pipeline.scoring.bootstrap import estimate, mean
from pipeline.subjects.names import has_surname
from warehouse.tables.schemas import CAPTIONS, SCORES

METRICS = ("bleu4", "rouge_l", "cider", "cider_unchosen", "entity_precision", "entity_recall", "unsupported_rate")
PEOPLE = ("right_person", "names_person", "reference_names_person", "needless_person")


def scored(**options):
    task = tasks.ScoreCaptions(**options)
    if not luigi.build([task], local_scheduler=True):
        raise SystemExit(1)
    return task, sorted(CAPTIONS.read(task.result.folder), key=lambda row: row.sample_id)


def among_first_three(rows, records, model):
    """Of the captions that name someone whose surname the article has, the share with one of those ranked."""
    found = []
    for row, labels in zip(rows, label_captions([row.reference for row in rows], model), strict=True):
        article = records[row.sample_id]["article"]
        named = [each.text for each in labels.mentions if each.label == "PERSON" and has_surname(article, each.text)]
        ranked = [name for name, _ in json.loads(row.people or "[]") if name]
        if named:
            found.append(any(has_surname(name, each) for name in ranked for each in named))
    return 100 * np.mean(found)


def by_publisher(rows, records):
    groups = {}
    for row in rows:
        groups.setdefault(records[row.sample_id].get("publisher", "all"), []).append(row.cider)
    return {name: round(float(np.mean(values)), 1) for name, values in sorted(groups.items())}


def figures(task, rows, records):
    scores = {score.metric: score for score in SCORES.read(task.result.folder)}
    confidence, cider = np.array([(row.confidence, row.cider) for row in rows if row.confidence is not None]).T
    quarters = np.array_split(np.argsort(confidence), 4)
    found = {name: scores[name].value for name in (*METRICS, *PEOPLE) if name in scores} | {
        "cider_low": scores["cider"].low,
        "cider_high": scores["cider"].high,
        "among_first_three": among_first_three(rows, records, task.settings.labels.spacy_model),
        "by_the_rules": 100 * np.mean([row.confidence is None for row in rows]),
        "rank_correlation": spearmanr(confidence, cider)[0],
    }
    return {name: round(float(value), 2) for name, value in found.items()} | {
        "confidence_and_share_close": [
            [confidence[q].mean().round(2), (cider[q] >= 50).mean().round(2)] for q in quarters
        ],
        "publishers": by_publisher(rows, records),
    }


def with_other_photos(records):
    tested = [record for record in records.values() if record.get("split") == "test"]
    random = np.random.default_rng(0)
    for record in tested:
        others = [each["image"] for each in tested if each["article_id"] != record["article_id"]]
        yield record | {"image": random.choice(others)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("data_dir")
    parser.add_argument("--swap", action="store_true")
    arguments, rest = parser.parse_known_args()
    options = {"preset": "newsroom", "guidance": "auto", "meteor": False, "data_dir": arguments.data_dir}
    options |= {flag[2:].replace("-", "_"): value for flag, value in zip(rest[::2], rest[1::2], strict=True)}
    records = {str(record["id"]): record for record in map(json.loads, arguments.source.open(encoding="utf-8"))}

    task, placed = scored(**options, source=arguments.source)
    print("placed", json.dumps(figures(task, placed, records)), flush=True)
    baselines = list(CAPTIONS.read(task.of(tasks.ScoreBaselines).folder))
    for name in sorted({row.run for row in baselines}):
        print(name, json.dumps(by_publisher([row for row in baselines if row.run == name], records)))
    if any(record.get("position") is not None for record in records.values()):
        unplaced = scored(**options, source=arguments.source, ignore_position=True)
        print("unplaced", json.dumps(figures(*unplaced, records)), flush=True)
    if arguments.swap:
        options |= {"run": task.clone(tasks.GenerateCaptions).trained.name, "images": arguments.source.parent}
        with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
            print(*map(json.dumps, with_other_photos(records)), sep="\n", file=file, flush=True)
            _, swapped = scored(**options, source=file.name)
        losses = [(own.cider - other.cider) / 100 for own, other in zip(placed, swapped, strict=True)]
        lost = estimate([mean("cider", losses)], [row.article_id for row in placed], 2000)["cider"]
        print("lost with other photos", lost.value, lost.interval)


if __name__ == "__main__":
    main()
