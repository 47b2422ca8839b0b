import pytest

from pipeline.settings.weights import check_weights
from warehouse.errors import JoganicError


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/1", "4f3d69f"])
def test_a_hub_revision_is_not_taken_for_a_missing_path(revision):
    check_weights(f"google/vit-base-patch16-224@{revision}", "--image-weights")
    with pytest.raises(JoganicError, match="there is nothing at"):
        check_weights(f"models/vit/base@{revision}", "--image-weights")
