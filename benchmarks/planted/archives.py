"""Writes the planted archives. Each draws its words at random, so nothing but the planted clue predicts them."""

import itertools
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"red": (210, 40, 40), "green": (40, 170, 60), "blue": (40, 60, 210), "yellow": (230, 215, 40)}
CARGOES = ("coal", "timber", "grain", "salt")
TRADES = ("pilot", "painter", "judge", "farmer")
# To a caption that has who and context, these add when, where, misc and nothing.
ENDINGS = {"Monday": "on Monday", "Paris": "in Paris", "Olympics": "at the Olympics", "deck": "on deck"}

FIRST_NAMES = """James Mary Robert Linda Michael Susan David Karen Richard Nancy Joseph Lisa Thomas Betty Daniel Sandra
Matthew Donna Anthony Carol Steven Laura Andrew Emily Joshua Helen Kevin Amy Brian Anna Edward Brenda""".split()
SURNAMES = """Smith Johnson Williams Jones Miller Davis Wilson Anderson Taylor Moore Martin Thompson Harris Clark Lewis
Robinson Walker Allen Wright Nelson Baker Adams Campbell Mitchell Roberts Carter Phillips Evans Turner Parker Collins
Stewart Morris Rogers Cooper Peterson Bailey Howard Watson Bennett""".split()
_SUBJECTS = ("council", "crew", "harbour", "market", "school", "village", "union", "court")
_VERBS = ("praised", "questioned", "studied", "delayed", "approved", "discussed")
_OBJECTS = ("plan", "budget", "report", "bridge", "route", "contract", "repair", "schedule")
_SENTENCE_TOKENS = 6
_VECTOR_WIDTH = 32


@dataclass(frozen=True)
class Story:
    article: str
    caption: str
    planted_word: str
    colour: str | None = None  # of the boat in its photo; None draws one at random
    person: str | None = None  # an entity whose vector tells the planted word


def filler(chance: random.Random, sentences: int) -> list[str]:
    return [
        f"The {chance.choice(_SUBJECTS)} {chance.choice(_VERBS)} the {chance.choice(_OBJECTS)}."
        for _ in range(sentences)
    ]


def photo_story(chance: random.Random, person: str) -> Story:
    colour = chance.choice(list(COLOURS))
    return Story(" ".join(filler(chance, 6)), f"A {colour} boat sails.", colour, colour=colour)


def late_text_story(chance: random.Random, person: str) -> Story:
    """The story turns to the cargo after 540 tokens, and names it in each of the 30 sentences that follow."""
    cargo = chance.choice(CARGOES)
    sentences = filler(chance, 540 // _SENTENCE_TOKENS)
    for _ in range(30):
        sentences.append(f"The {chance.choice(_SUBJECTS)} bought {cargo}.")
    return Story(" ".join(sentences), f"A boat with {cargo} sails.", cargo)


def entity_story(chance: random.Random, person: str) -> Story:
    """No other article has this person, and no text gives their trade."""
    trade = chance.choice(TRADES)
    article = " ".join([f"{person} said that the boat was late.", *filler(chance, 3)])
    return Story(article, f"A {trade} sails.", trade, person=person)


def template_story(chance: random.Random, person: str) -> Story:
    word = chance.choice(list(ENDINGS))
    return Story(" ".join(filler(chance, 6)), f"Mary Smith waved {ENDINGS[word]}.", word)


def draw_boat(path: Path, colour: str, chance: random.Random) -> None:
    """Draw a boat of a random size, at a random place on a random grey."""
    grey = chance.randint(90, 200)
    photo = Image.new("RGB", (256, 256), (grey, grey, grey))
    left, top = chance.randint(20, 110), chance.randint(40, 150)
    width, height = chance.randint(80, 120), chance.randint(40, 60)
    hull = [(left, top), (left + width, top), (left + width - 15, top + height), (left + 15, top + height)]
    ImageDraw.Draw(photo).polygon(hull, fill=COLOURS[colour])
    photo.save(path)


def write_vectors(path: Path, trades: dict[str, str]) -> None:
    """Write a knowledge base in which each person lies near others of their trade, as in Wikipedia2Vec's."""
    generator = np.random.default_rng(0)
    centres = {trade: generator.normal(size=_VECTOR_WIDTH) for trade in TRADES}
    vectors = {word: generator.normal(size=_VECTOR_WIDTH) for word in (*_SUBJECTS, *_VERBS, *_OBJECTS)}
    for person, trade in trades.items():
        vectors["ENTITY/" + person.replace(" ", "_")] = centres[trade] + generator.normal(0, 0.5, _VECTOR_WIDTH)
    lines = [f"{len(vectors)} {_VECTOR_WIDTH}"]
    for key, vector in vectors.items():
        lines.append(" ".join([key, *(f"{value:.4f}" for value in vector)]))
    path.write_text("\n".join(lines) + "\n")


def distinct_people(chance: random.Random) -> list[str]:
    people = [f"{first} {last}" for first, last in itertools.product(FIRST_NAMES, SURNAMES)]
    chance.shuffle(people)
    return people


def write_archive(
    folder: Path, make_story: Callable[[random.Random, str], Story], sizes: dict[str, int], seed: int
) -> dict[str, Story]:
    """Write records.jsonl with `sizes` articles in each split, photos and any vectors. Return the stories by id."""
    folder.mkdir(parents=True)
    chance = random.Random(seed)
    people = distinct_people(chance)
    stories, lines = {}, []
    for split, size in sizes.items():
        for number in range(size):
            name = f"{split}-{number}"
            story = make_story(chance, people.pop())
            draw_boat(folder / f"{name}.jpg", story.colour or chance.choice(list(COLOURS)), chance)
            record = {"id": name, "split": split, "article": story.article, "caption": story.caption}
            lines.append(json.dumps(record | {"image": f"{name}.jpg"}))
            stories[name] = story
    (folder / "records.jsonl").write_text("\n".join(lines) + "\n")
    trades = {story.person: story.planted_word for story in stories.values() if story.person}
    if trades:
        write_vectors(folder / "vectors.txt", trades)
    return stories


def write_text_encoder(folder: Path, texts: list[str]) -> None:
    """Write a small RoBERTa with random weights, in whose vocabulary each word of these texts is one token."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import RobertaConfig, RobertaModel

    tokenizer = ByteLevelBPETokenizer()
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(texts, 2000, min_frequency=1, show_progress=False, special_tokens=special_tokens)
    config = RobertaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=514,
    )
    torch.manual_seed(0)
    RobertaModel(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
