import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from pipeline.settings import weights
from pipeline.settings.weights import WEIGHTS_FILE, check_weights, load_pretrained, weights_digest
from warehouse.errors import JoganicError
from warehouse.hashing import digest_file


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/1", "4f3d69f"])
def test_a_hub_revision_is_not_taken_for_a_missing_path(revision):
    check_weights(f"google/vit-base-patch16-224@{revision}", "--image-weights")
    with pytest.raises(JoganicError, match="there is nothing at"):
        check_weights(f"models/vit/base@{revision}", "--image-weights")


def test_a_digest_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(weights, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(weights, "digest_file", lambda path: reads.append(path) or digest_file(path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    blob, link = tmp_path / "blob", tmp_path / WEIGHTS_FILE
    blob.write_bytes(b"first")
    link.symlink_to(blob)
    assert weights_digest(link) == weights_digest(blob) == digest_file(blob) and len(reads) == 1

    (entry,) = (tmp_path / "cache" / "joganic").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert weights_digest(link) == digest_file(blob) and len(reads) == 2

    blob.write_bytes(b"second")
    assert weights_digest(link) == digest_file(blob) and len(reads) == 3

    monkeypatch.setenv("XDG_CACHE_HOME", str(blob))  # No folder can be made there.
    assert weights_digest(link) == digest_file(blob)


def test_a_model_that_lacks_a_weight_is_refused_and_not_filled_in(bart, tmp_path):
    tensors = load_file(bart / WEIGHTS_FILE)
    del tensors[next(name for name in tensors if name.endswith("encoder.layers.0.fc1.weight"))]
    save_file(tensors, tmp_path / WEIGHTS_FILE)
    (tmp_path / "config.json").write_bytes((bart / "config.json").read_bytes())
    with pytest.raises(JoganicError, match=r"lacks encoder\.layers\.0\.fc1\.weight"):
        load_pretrained(AutoModel, tmp_path, "--text-encoder")
