"""Make the fixture of a new format version from the sample's invented stories: `python -m tests.compatibility.freeze`.

Once a version is released, its fixture never changes.
"""

import json
import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from safetensors.torch import save_file

from models import resnet
from pipeline.captioner import caption
from tests.building import Desk, write_bart
from warehouse.files import FORMAT_VERSION
from warehouse.schemas import TABLES

# Weights of its own, since another release of torch may draw other random ones.
OPTIONS = {"text_encoder": "bart", "image_weights": "photo.safetensors", "width": 8, "steps": 30, "learning_rate": 0.01}


def drafted(desk, run):
    record = desk.records()[0]
    return caption(desk.source.parent / record["image"], record["article"], run=run, data_dir=desk.data.root)[0]


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    target = Path(__file__).resolve().with_name(f"version-{FORMAT_VERSION}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        desk = Desk(Path()).furnish()
        for path in desk.source.parent.glob("pictures/*"):
            if not any(path.name in record["image"] for record in desk.records()):
                path.unlink()
        desk.write([*desk.records(), {"id": "unusable", "article": ""}])
        write_bart(Path("bart"))
        torch.manual_seed(0)
        save_file(resnet.build("tiny").state_dict(), OPTIONS["image_weights"])
        desk.build("Ablation", **OPTIONS, variants="full:1")
        assert desk.command("export", "tiny", "exported") == 0
        for board in Path().glob("data/stages/*/*/tensorboard"):
            shutil.rmtree(board)  # its files are named after the machine
        draft = drafted(desk, "exported")
        rows = {name: table.count(desk.data.tables) for name, table in TABLES.items()}
        expected = {"rows": rows, "caption": draft.caption, "confidence": draft.confidence}
        Path("expected.json").write_text(json.dumps(expected))
        with tarfile.open(target, "x:xz") as archive:
            archive.add(".", filter=_anonymous)


if __name__ == "__main__":
    main()
