from types import SimpleNamespace

from pipeline.export import write_notices
from warehouse.trained.runs import RunFolder


def test_an_export_names_its_models_and_carries_their_licence_files(tmp_path):
    own = tmp_path / "private" / "my-resnet"
    own.mkdir(parents=True)
    (own / "LICENSE.txt").write_text("Terms.")
    card = SimpleNamespace(
        settings={"text_encoder": "facebook/bart-base@main", "image_weights": str(own)},
        local_weights={"image_weights": str(own)},
        decoder={"kind": "paper"},
    )
    run = SimpleNamespace(name="base-1", card=card, knowledge=None)
    files = {"text": [tmp_path / "model.safetensors"], "image": [own / "model.safetensors"]}

    write_notices(run, files, RunFolder(tmp_path / "export"))
    notice = (tmp_path / "export/NOTICE.md").read_text()
    assert "<https://huggingface.co/facebook/bart-base> | [Apache-2.0]" in notice
    assert "my-resnet" in notice
    assert "private" not in notice
    assert (tmp_path / "export/notices/image/LICENSE.txt").read_text() == "Terms."
