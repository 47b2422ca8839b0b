"""Plain descriptions of photos, in groups. Comparing a photo with them tells roughly who is in it, with no training.

They are cached like an article's passages. A run keeps their vectors, and depends on the order here.
"""

from warehouse.hashing import digest

SCENES = {
    "man": (
        *("a portrait of a man", "a man speaking", "a man at work", "a man standing outdoors"),
        "a man sitting at a table",
    ),
    "woman": (
        *("a portrait of a woman", "a woman speaking", "a woman at work", "a woman standing outdoors"),
        "a woman sitting at a table",
    ),
    "men": ("two men", "two men talking"),
    "women": ("two women", "two women talking"),
    "pair": ("a man and a woman", "an adult and a child"),
    "group": ("three people", "a group of people posing for a photo", "several people at a meeting"),
    "crowd": ("a crowd", "an audience in a room", "people at a protest", "people in a street", "a group of children"),
    "place": ("a building", "a house", "an empty street", "an empty room", "a landscape", "a construction site"),
    "thing": ("a sign", "an object", "a machine", "a vehicle", "food", "a plant", "an animal", "a close-up of hands"),
    "graphic": ("a map", "a chart", "a diagram", "a microscope image", "a document", "a logo", "a drawing"),
}
SCENE_TEXTS = [text for texts in SCENES.values() for text in texts]
SCENES_KEY = digest(SCENE_TEXTS)
