"""Searching a whole data directory for what is left of an article."""

import base64
import gzip
import json

import h5py
import lmdb
import pyarrow.parquet as pq

from warehouse.items.shards import close_shards
from warehouse.stages.current_build import CurrentBuild


def probes(desk, article_id):
    """Pieces of its sentences, captions, photos and features that no other article of the current build has."""
    build, found = CurrentBuild(desk.data), {True: set(), False: set()}
    samples, stores = desk.samples().values(), desk.data.stores()
    bodies = build.bodies(samples)
    for sample in samples:
        own = found[sample.article_id == article_id]
        texts = f"{sample.headline}\n{sample.caption}\n{bodies[sample.sample_id]}"
        own.update(part.encode() for part in texts.replace(". ", "\n").splitlines() if len(part) > 25)
        contents = [build.jpeg(sample) or b""]
        for store in (each for each in stores if each.kind.endswith("_features")):
            contents += [bytes(store[key]) for key in (sample.photo_key, sample.text_key) if key and key in store]
        own.update(content[len(content) // 2 :][:96] for content in contents if content)
    others = b"\n".join(found[False])
    return {each for each in found[True] if each not in others and len(set(each)) > 8}


def _decoded(path):
    yield (content := path.read_bytes())
    if path.suffix == ".parquet":
        yield from (str(value).encode() for row in pq.read_table(path).to_pylist() for value in row.values())
    elif path.suffix == ".lmdb":
        with lmdb.open(str(path), subdir=False, readonly=True, lock=False) as shard, shard.begin() as transaction:
            yield from (bytes(value) for _, value in transaction.cursor())
    elif path.suffix == ".h5":
        with h5py.File(path) as shard:
            yield shard["grids"][:].tobytes()
    elif path.suffix == ".gz":
        yield gzip.decompress(content)
    elif b";base64," in content:
        yield from (base64.b64decode(each.partition(b'"')[0] + b"==") for each in content.split(b";base64,")[1:])


def remains(data, pieces):
    """The files that have any of the `pieces`, as they are or escaped for JSON."""
    close_shards()
    pieces = {*pieces, *(json.dumps(each.decode(errors="replace"))[1:-1].encode() for each in pieces)}
    files = (path for path in data.root.rglob("*") if path.is_file())
    return {path for path in files if any(map(b"\0".join(_decoded(path)).__contains__, pieces))}
