"""Freeze what this commit stores, from the sample's invented stories.

    python -m tests.compatibility.freeze version-3

Once it is released, a fixture never changes. Each has weights of its own, since another release of torch may draw
other random ones. The settings that each was built with stay here, so that its test can build on it.
"""

import json
import math
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartModel

from pipeline.captioner import Captioner, caption
from tests.building import Desk, stories, write_siglip, write_vision_model
from warehouse.hashing import digest_bytes
from warehouse.tables.schemas import TABLES
from warehouse.trained.names import run_names

WEIGHTS = {"text_encoder": "bart", "image_weights": "photo.safetensors"}
PAPER = {**WEIGHTS, "width": 8, "steps": 30, "learning_rate": 0.01}
NEWSROOM = {
    **WEIGHTS,
    **{"preset": "newsroom", "spacy_model": "en_core_web_sm", "image_encoder": "tiny", "meteor": False},
    **{"window": 96, "steps": 300, "validate_every": 300, "learning_rate": 0.003, "resamples": 100},
    "max_caption_tokens": 100,
    **{"find_subject": False, "hide_position": 0, "choice_captions": 0},  # as `newsroom` was then
    **{"inputs": "image,text,entities", "vision_model": "none", "image_patches": True},
}
# What the `newsroom` fixture was built with, in order. The last is its current build and newest run.
BUILDS = [
    ("ScoreCaptions", NEWSROOM | {"inputs": "text", "steps": 5, "candidates": 0, "max_caption_tokens": 5}),
    ("ScoreCaptions", NEWSROOM | {"candidates": 0, "beam_size": 2}),
    ("Report", NEWSROOM),
]
SUBJECTS = NEWSROOM | {"image_encoder": "siglip", "image_weights": "siglip", "guidance": "auto"}
SUBJECTS |= {"find_subject": True, "hide_position": 0.3, "choice_captions": 200}
# This is what `version-3` was built with.
WITNESSED = SUBJECTS | {
    "inputs": "image,text",
    "features": "entities",
    "image_patches": False,
    "vision_model": "vision",
}


def drafted(desk, run):
    record = desk.records()[0]
    story = desk.source.parent / record["image"], record["article"]
    return caption(*story, run=run, data_dir=desk.data.root, best_guess=True)[0]


def drafts_with_log_probs(desk, run, photos=None):
    """Return the greedy draft and its mean log-probability for each photo, at its position and at none."""
    captioner = Captioner(run, desk.data.root, candidates=0, precision="float32")
    drafts = []
    for record in desk.records()[:photos]:
        story = desk.source.parent / record["image"], record["article"]
        for position in (record["position"], None):
            (draft,) = captioner(*story, headline=record["headline"], position=position, best_guess=True)
            drafts.append({"greedy": draft.caption, "log_prob": math.log(draft.confidence)})
    return drafts


def inventory(desk):
    """Return the number of rows in each table, the runs, and a digest of each store's items."""
    items = {}
    for store in desk.data.stores():
        contents = (key + bytes(store[key.decode()]) for key in store.all_keys)
        items[f"{store.kind}/{store.name}"] = digest_bytes(b"".join(contents))
    rows = {name: table.count(desk.data.tables) for name, table in TABLES.items()}
    return {"rows": rows, "runs": run_names(desk.data), "items": items}


def _write_bart_of_words(folder, records):
    """Like `write_bart`, but its tokens are whole words, so that a short training is enough to write some."""
    tokenizer, texts = ByteLevelBPETokenizer(), [" " + row[name] for row in records for name in ("article", "caption")]
    tokenizer.train_from_iterator(texts, 1500, 1, show_progress=False, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = BartConfig(
        vocab_size=tokenizer.get_vocab_size(), d_model=24, init_std=0.2, max_position_embeddings=512, **both
    )
    torch.manual_seed(0)
    BartModel(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))


def _build(desk):
    """Make a directory that has every kind of file: two sources, a takedown, a retracted and a named run, a report."""
    records = [*desk.records(), *({**row, "section": "Local", "date": "2024-03-05"} for row in stories(10, 7))]
    _write_bart_of_words(Path("bart"), records)
    write_siglip(Path("siglip"))
    write_vision_model(Path("vision"))
    other_source = desk.source.with_name("other.jsonl")
    other_source.write_text("".join(json.dumps(row) + "\n" for row in stories(1, 20)))
    desk.build("BuildFeatures", **WITNESSED, source=other_source)

    desk.write(records)
    desk.build("TrainDecoder", **WITNESSED | {"steps": 1, "choice_captions": 0})
    forgotten = [row for row in records if row["split"] == "train"][-1]["article_id"]
    assert desk.command("forget", forgotten) == 0
    desk.build("Report", **WITNESSED)
    assert desk.command("name", "newsroom", "favourite") == 0
    assert desk.command("export", "newsroom", "exported") == 0
    return {"forgotten": forgotten, "drafts": drafts_with_log_probs(desk, "exported", 7), **inventory(desk)}


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(name):
    target = Path(__file__).resolve().with_name(f"{name}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        desk = Desk(Path()).furnish()
        Path("expected.json").write_text(json.dumps(_build(desk)))
        sources = "".join(path.read_text() for path in desk.source.parent.glob("*.jsonl"))
        for path in desk.source.parent.glob("pictures/*"):
            if path.name not in sources:
                path.unlink()
        for board in Path().glob("data/stages/*/*/tensorboard"):
            shutil.rmtree(board)  # Its files are named after the machine.
        with tarfile.open(target, "x:xz") as archive:
            archive.add(".", filter=_anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
