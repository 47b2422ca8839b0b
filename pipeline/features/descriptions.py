"""The feature `descriptions`: what a frozen vision-language model says of each photo."""

import json
from pathlib import Path
from typing import NamedTuple

from pipeline.features.base import Encoder, Feature, Size
from pipeline.settings import Settings
from warehouse.tables.records import RECORDS

_USUAL_ITEM_BYTES = 120


class Description(NamedTuple):
    """Two sentences without names, numbers or lettering. Each is empty if the model did not finish it."""

    scene: str  # For example, "A man in a suit is speaking at a podium."
    action: str  # For example, "The person is speaking into a microphone."

    def pack(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "Description":
        return cls(*json.loads(item))


def images_outside_training(ingested: Path) -> set[str]:
    """Return the paths or URLs of the photos that lack a caption, or are held out for validation or testing."""
    records = RECORDS.values(ingested, "image", "split", "caption")
    return {image for image, split, caption in records if split != "train" or caption is None}


def _describer(settings: Settings, knowledge: object) -> Encoder:
    from pipeline.features.describer import Describer
    from pipeline.runtime.hardware import Hardware

    return Describer(settings.vision.vision_model, Hardware.of(settings.build))


FEATURE = Feature(
    task="DescribePhotos",
    item_kind="descriptions",
    key_column="photo_key",
    encoder=_describer,
    size=lambda settings: Size(width=_USUAL_ITEM_BYTES, rows=1, operations_per_row=3e11),
    group=lambda settings: settings.vision,
    unpack=Description.unpack,
)
