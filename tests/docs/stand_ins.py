"""Small generated stand-ins for the files and models that the pages expect their reader to have."""

import bz2
import csv
import hashlib
import json
import shutil
import tarfile
from html import escape
from pathlib import Path

import docx
import numpy as np
import openpyxl

from tests.building import stories, write_bart, write_siglip, write_vision_model
from tests.docs.markdown import ROOT
from tests.knowledge_files import write_vectors

PICTURES = ROOT / "pipeline" / "sample" / "pictures"
MONGODUMP = ROOT / "tests" / "pipeline" / "ingest" / "dumps" / "nytimes.gz"
BAD_RECORD = {"id": "empty", "article": ""}
# The archive has seven stories of two photos each: eight for training, two for validation and four for testing.
ARCHIVE = [record | {"image": Path(record["image"]).name} for record in stories(7)]
TEST_RECORDS = [record for record in ARCHIVE if record["split"] == "test"]
NEW_RECORDS = [record | {"image": Path(record["image"]).name, "caption": None} for record in stories(1, start=7)]
CHECKED_CAPTION = "Helen Marwick waves from the deck."

# These go under [joganic] in each page's luigi.cfg. A page's own flags override them.
SMALL_SETTINGS = {
    "preset": "tiny",
    "spacy_model": "en_core_web_sm",
    "entity_vectors": "enwiki_20180420_300d.txt.bz2",
    "predictor_epochs": 1,
    "steps": 2,
    "width": 32,
    "heads": 2,
    "candidates": 2,
    "choice_captions": 0,
    "max_caption_tokens": 8,
    "meteor": False,
    "resamples": 20,
    "precision": "float32",
}


def write_settings(**changes: object) -> None:
    """Write the luigi.cfg of the current folder."""
    lines = [f"{name} = {value}\n" for name, value in (SMALL_SETTINGS | changes).items()]
    Path("luigi.cfg").write_text("[joganic]\n" + "".join(lines))


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_json_lines(path: Path, rows: list[dict]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_csv(path: Path, rows: list[dict]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def copy_photo(record: dict, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(PICTURES / Path(record["image"]).name, path)


def write_archive(folder: Path, records: list[dict]) -> None:
    write_json_lines(folder / "records.jsonl", records)
    for record in records:
        if "image" in record:
            copy_photo(record, folder / record["image"])


def _write_tar(path: Path, photos: dict[str, dict]) -> None:
    """Pack each record's photo under the given name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, record in photos.items():
            archive.add(PICTURES / record["image"], name)


def _story(folder: Path) -> None:
    """Write today's story, whose two photos are at the top of photos/."""
    record = NEW_RECORDS[0]
    write_text(folder / "story.txt", record["article"])
    document = docx.Document()
    for paragraph in record["article"].splitlines():
        document.add_paragraph(paragraph)
    document.save(folder / "story.docx")
    copy_photo(record, folder / "photo.jpg")
    for each in NEW_RECORDS:
        copy_photo(each, folder / "photos" / each["image"])
    write_csv(folder / "today.csv", NEW_RECORDS)
    write_text(folder / "stories" / "ferry" / "story.txt", record["article"])
    copy_photo(record, folder / "stories" / "ferry" / "photo.jpg")


def _archive(folder: Path) -> None:
    """Write the same archive in each form of table that a page names."""
    write_archive(folder / "archive", ARCHIVE)
    for record in ARCHIVE:
        copy_photo(record, folder / "photos" / "archive" / record["image"])
    _write_tar(folder / "photos.tar.gz", {record["image"]: record for record in ARCHIVE})

    workbook = openpyxl.Workbook()
    workbook.active.append(list(ARCHIVE[0]))
    for record in ARCHIVE:
        workbook.active.append(list((record | {"image": f"archive/{record['image']}"}).values()))
    workbook.save(folder / "archive.xlsx")

    german = [{"Inhalt": record["article"], "Text": record["caption"], "where": "Desk 4"} for record in ARCHIVE]
    write_csv(folder / "export.csv", german)
    write_json_lines(folder / "wire-captions.jsonl", [record | {"image": None} for record in stories(7, start=8)])

    tables = []
    for record in ARCHIVE:
        fields = record | {"image": f"archive/{record['image']}"}
        tables.append("[[photo]]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items()))
    write_text(folder / "desk.stories", "".join(tables))


def _saved_from_the_web(folder: Path) -> None:
    record = ARCHIVE[0]
    paragraphs = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in record["article"].splitlines())
    figure = f'<figure><img src="story_files/lead.jpg"><figcaption>{escape(record["caption"])}</figcaption></figure>'
    story = f"<article><h1>{escape(record['headline'])}</h1>{figure}{paragraphs}</article>"
    write_text(folder / "saved-pages" / "story.html", f"<!DOCTYPE html><html><body>{story}</body></html>")
    copy_photo(record, folder / "saved-pages" / "story_files" / "lead.jpg")

    found = {
        "_id": "nyt://article/ferry",
        "pub_date": "2019-05-02T09:00:00+0000",
        "headline": {"main": record["headline"]},
        "abstract": "The ferry is back.",
        "lead_paragraph": record["article"].splitlines()[0],
        "multimedia": {"caption": record["caption"], "default": {"url": "https://example.org/lead.jpg", "width": 600}},
    }
    write_text(folder / "saved-replies" / "2019-05.json", json.dumps({"response": {"docs": [found]}}))


def _goodnews(folder: Path) -> None:
    articles, urls, splits, photos = {}, {}, {}, {}
    for record in ARCHIVE:
        article_id, index = record["article_id"], record["position"]
        article = articles.setdefault(article_id, {"article": record["article"], "images": {}})
        article["images"][index] = record["caption"]
        urls.setdefault(article_id, {})[index] = f"https://example.org/{record['image']}"
        splits[f"{article_id}_{index}"] = record["split"]
        photos[f"images/{article_id}_{index}.jpg"] = record
    for name, content in {"captioning_dataset": articles, "img_urls": urls, "img_splits": splits}.items():
        write_text(folder / "goodnews" / f"{name}.json", json.dumps(content))
    for name, record in photos.items():
        copy_photo(record, folder / "goodnews" / name)
    _write_tar(folder / "elsewhere" / "images.tar.gz", photos)


def _nytimes(folder: Path) -> None:
    (folder / "data" / "mongobackups").mkdir(parents=True)
    shutil.copy(MONGODUMP, folder / "data" / "mongobackups" / "nytimes-2020-04-21.gz")
    urls = ("https://example.org/lead.jpg", "https://example.org/boat.jpg")
    names = [f"images/{hashlib.sha256(url.encode()).hexdigest()}.jpg" for url in urls]
    _write_tar(folder / "data" / "nytimes" / "images.tar.gz", dict(zip(names, ARCHIVE, strict=False)))


def _visualnews(folder: Path) -> None:
    origin, rows = folder / "origin", []
    for number, record in enumerate(ARCHIVE):
        paths = {"image_path": f"./bbc/images/{number}.jpg", "article_path": f"./bbc/articles/{number}.txt"}
        rows.append({"id": number, "caption": record["caption"], **paths})
        copy_photo(record, origin / paths["image_path"])
        write_text(origin / paths["article_path"], record["article"])
    write_text(origin / "data.json", json.dumps(rows))
    shutil.make_archive(str(origin), "tar", folder, "origin")
    shutil.rmtree(origin)


def _entity_vectors(folder: Path) -> None:
    """Write the published vectors in both of their forms."""
    from marisa_trie import RecordTrie, Trie
    from wikipedia2vec import Dictionary, Wikipedia2Vec

    plain_text = write_vectors(folder / "enwiki_20180420_300d.txt")
    words, titles = ["the", "ferry", "library"], ["Helen Marwick", "France"]
    counts = [np.ones((len(keys), 2), "i4") for keys in (words, titles)]
    model = Wikipedia2Vec(Dictionary(Trie(words), Trie(titles), RecordTrie("<I", []), *counts))
    model.syn0, model.syn1 = np.random.default_rng(0).normal(size=(2, len(words + titles), 16)).astype(np.float32)
    plain_model = folder / "enwiki_20180420_300d.pkl"
    model.save(str(plain_model))
    for plain in (plain_text, plain_model):
        Path(f"{plain}.bz2").write_bytes(bz2.compress(plain.read_bytes()))
        plain.unlink()


def _captions_from_elsewhere(folder: Path) -> None:
    """Write the output of a system that gets every caption right."""
    rows = [
        {"sample_id": each["id"], "generation": each["caption"], "caption": each["caption"]} for each in TEST_RECORDS
    ]
    write_json_lines(folder / "generations.jsonl", rows)


def _checkout(folder: Path, programs: Path) -> None:
    """Write what a clone has after `make env`, so that `make` finds nothing to install."""
    for name in ("Makefile", "environment.yml", "pyproject.toml"):
        shutil.copy2(ROOT / name, folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(programs, folder / ".venv" / "bin")
    (folder / ".venv" / ".installed").touch()


def write_files(folder: Path, programs: Path) -> None:
    """Fill the folder of which every page gets a copy."""
    _checkout(folder, programs)
    _story(folder)
    _archive(folder)
    _saved_from_the_web(folder)
    _goodnews(folder)
    _nytimes(folder)
    _visualnews(folder)
    _entity_vectors(folder)
    _captions_from_elsewhere(folder)


def _write_vit(folder: Path) -> None:
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ViTModel(ViTConfig(**sizes, image_size=32, patch_size=16)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)


def write_hub(cache: Path) -> None:
    """Fill a cache of the Hugging Face hub with minute random models, under the names of the real ones."""
    writers = {
        "facebook/bart-base": write_bart,
        "google/siglip2-base-patch16-224": write_siglip,
        "HuggingFaceTB/SmolVLM-500M-Instruct": write_vision_model,
        "google/vit-base-patch16-224": _write_vit,
    }
    commit = "0" * 40
    for repository, write_model in writers.items():
        folder = cache / f"models--{repository.replace('/', '--')}"
        write_text(folder / "refs" / "main", commit)
        write_model(folder / "snapshots" / commit)
