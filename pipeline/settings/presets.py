"""Presets: each is only a set of defaults. The declared defaults are `base`."""

from pipeline.settings.drafting import VISION_MODEL

PRESETS: dict[str, dict[str, object]] = {
    "base": {},
    "paper": {
        "wikipedia": "",
        "image_encoder": "resnet152",
        "image_weights": "IMAGENET1K_V1",
        "text_encoder": "FacebookAI/roberta-large",
        "width": 1024,
        "heads": 16,
        "copy_pointer": False,
        "train_components": "predicted",
        "steps": 412_500,  # 6.6 million examples in batches of 16
        "patience": 0,
        "learning_rate": 1e-4,
    },
    "newsroom": {
        "text_encoder": "facebook/bart-base",
        "decoder": "bart",
        "image_encoder": "siglip",
        "image_patches": False,
        "vision_model": VISION_MODEL,
        "inputs": "image,text",
        "use_position": True,
        "find_subject": True,
        "hide_position": 0.3,
        "choice_captions": 200,
        "epochs": 2.0,
        "batch_size": 8,
        "learning_rate": 1e-4,
        "candidates": 8,
        "photo_metadata": True,
    },
    "tiny": {
        "guidance": "auto,oracle",
        "spacy_model": "en_core_web_sm",
        "entity_width": 16,
        "wikipedia_iterations": 1,
        "predictor_epochs": 1,
        "image_encoder": "tiny",
        "image_weights": "random",
        "text_encoder": "random",
        "width": 32,
        "heads": 2,
        "epochs": 1.0,
        "max_caption_tokens": 40,
        "meteor": False,
        "resamples": 100,
    },
}
