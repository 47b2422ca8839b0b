"""Freeze what this commit stores, from the sample's invented stories.

    python -m tests.compatibility.freeze subjects version-2

Once it is released, a fixture never changes. Each has weights of its own, since another release of torch may draw
other random ones.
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
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartModel

from pipeline.captioner import Captioner, caption
from pipeline.features.image_encoders import build_resnet
from tasks.engine.stage import graph
from tests.building import Desk, stories, write_bart, write_siglip
from warehouse.tables.schemas import TABLES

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


def paper(desk):
    desk.write([*desk.records(), {"id": "unusable", "article": ""}])
    write_bart(Path("bart"))
    desk.build("Ablation", **PAPER, variants="full:1")
    assert desk.command("export", "tiny", "exported") == 0
    draft = drafted(desk, "exported")
    return {"caption": draft.caption, "confidence": draft.confidence}


def newsroom(desk):
    _write_bart_of_words(Path("bart"), desk.records())
    outputs = []
    for task, options in BUILDS:
        desk.build(task, **options)
        outputs.append({each.task_family: each.result.folder.name for each in graph(desk.task(task, **options))})
    assert desk.command("export", "newsroom", "exported") == 0
    return {"outputs": outputs, "drafts": drafts_with_log_probs(desk, "exported")}


def subjects(desk):
    desk.write([*desk.records(), *({**row, "section": "Local"} for row in stories(10, 7))])
    _write_bart_of_words(Path("bart"), desk.records())
    write_siglip(Path("siglip"))
    desk.build("Report", **SUBJECTS)
    assert desk.command("export", "newsroom", "exported") == 0
    return {"drafts": drafts_with_log_probs(desk, "exported", 7)}


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(kind, name):
    target = Path(__file__).resolve().with_name(f"{name}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        desk = Desk(Path()).furnish()
        torch.manual_seed(0)
        save_file(build_resnet("tiny").state_dict(), WEIGHTS["image_weights"])
        expected = {"paper": paper, "newsroom": newsroom, "subjects": subjects}[kind](desk)
        for path in desk.source.parent.glob("pictures/*"):
            if not any(path.name in record["image"] for record in desk.records()):
                path.unlink()
        for board in Path().glob("data/stages/*/*/tensorboard"):
            shutil.rmtree(board)  # its files are named after the machine
        rows = {name: table.count(desk.data.tables) for name, table in TABLES.items()}
        Path("expected.json").write_text(json.dumps({"rows": rows, **expected}))
        with tarfile.open(target, "x:xz") as archive:
            archive.add(".", filter=_anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
