"""Draw the sample's pictures. `python -m benchmarks.draw_sample` redraws them all."""

import json
from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw

from pipeline.sample import RECORDS

WIDTH, HEIGHT = 384, 256
SKIN = ("#f1c9a5", "#dba57c", "#b57a50", "#7d4e30")
HAIR = ("#22201f", "#553620", "#a87b3c", "#bdbdbd")
PAINT = ("#b5443c", "#2f5d8c", "#d9a036", "#3f7d5c", "#6b4c8a", "#c9703a", "#44505c")
SKY, GRASS, WATER, ROAD, WOOD, WHITE = "#b4d6ea", "#74a356", "#3f7ba3", "#6f7276", "#7b5537", "#f2efe6"


class Canvas:
    """A picture and the seeded randomness that varies it."""

    def __init__(self, seed: str) -> None:
        self.image = Image.new("RGB", (WIDTH, HEIGHT))
        self.pen = ImageDraw.Draw(self.image)
        random = Random(seed)
        self.between, self.pick = random.randint, random.choice

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.pen.rectangle((x, y, x + width, y + height), colour)

    def oval(self, x: float, y: float, rx: float, ry: float, colour: str) -> None:
        self.pen.ellipse((x - rx, y - ry, x + rx, y + ry), colour)

    def fill(self, top: int, colour: str) -> None:
        """Fill everything below `top` with a random shade of `colour`."""
        red, green, blue = (min(255, max(0, part + self.between(-14, 14))) for part in bytes.fromhex(colour[1:]))
        self.pen.rectangle((0, top, WIDTH, HEIGHT), (red, green, blue))

    def outdoors(self, horizon: int, ground: str) -> None:
        self.fill(0, SKY)
        for _ in range(3):
            self.oval(self.between(0, WIDTH), self.between(10, 60), self.between(20, 45), 10, WHITE)
            self.oval(self.between(0, WIDTH), horizon, self.between(70, 140), self.between(15, 45), "#7f9f88")
        self.fill(horizon, ground)

    def person(self, x: float, y: float, size: float) -> None:
        """A figure whose head, of radius `size`, is centred on (x, y)."""
        for side in (-1, 1):
            self.box(x + side * size * 0.6 - size * 0.4, y + size * 4, size * 0.8, size * 3, "#2c3038")
        body = (x - size * 1.4, y + size, x + size * 1.4, y + size * 4.6)
        self.pen.rounded_rectangle(body, int(size * 0.7), self.pick(PAINT))
        self.oval(x, y - size * 0.2, size * 1.05, size * 1.05, self.pick(HAIR))
        self.oval(x, y + size * 0.15, size * 0.88, size, self.pick(SKIN))
        for side in (-1, 1):
            self.oval(x + side * size * 0.35, y, size * 0.08, size * 0.08, HAIR[0])
        self.box(x - size * 0.25, y + size * 0.6, size * 0.5, size * 0.05, "#7a3630")


def portrait(c: Canvas) -> None:
    c.fill(0, c.pick(("#d8cdb8", "#b9c8cf", "#c5d0b5")))
    c.box(c.between(0, 300), c.between(15, 50), 80, 100, WHITE)
    c.person(c.between(130, 250), c.between(90, 115), c.between(42, 56))


def lectern(c: Canvas) -> None:
    c.fill(0, "#9aa9bd")
    c.box(c.between(10, 320), 20, 55, 130, c.pick(PAINT))
    x = c.between(120, 260)
    c.person(x, c.between(70, 85), 26)
    c.box(x - 45, 160, 90, 96, WOOD)
    c.box(x - 58, 150, 116, 14, HAIR[1])
    c.pen.line((x + 35, 150, x + 14, 112), HAIR[0], 4)


def crowd(c: Canvas) -> None:
    c.outdoors(120, ROAD)
    for y, size in ((110, 10), (145, 14), (195, 19)):
        for x in range(c.between(0, 25), WIDTH, size * 4):
            c.person(x + c.between(-8, 8), y + c.between(-8, 8), size)


def building(c: Canvas) -> None:
    c.outdoors(195, c.pick((GRASS, ROAD)))
    x, top, bays = c.between(30, 120), c.between(60, 110), c.between(4, 6)
    width = bays * 40
    c.box(x, top, width, 210 - top, c.pick(("#a85a44", "#cbb68f", "#8f969c")))
    c.pen.polygon((x - 10, top, x + width // 2, top - c.between(12, 45), x + width + 10, top), PAINT[-1])
    for left in range(x + 11, x + width, 40):
        for y in range(top + 12, 155, 34):
            c.box(left, y, 18, 20, WHITE)
    c.box(x + width / 2 - 13, 176, 26, 34, HAIR[1])


def harbour(c: Canvas) -> None:
    c.outdoors(c.between(105, 135), WATER)
    for x, y, s in ((c.between(40, 340), 145, 14), (c.between(120, 260), c.between(185, 205), 40)):
        c.box(x - s, y - s, s * 1.5, s, WHITE)
        c.box(x - s * 0.7, y - s * 0.75, s * 0.9, s * 0.3, PAINT[-1])
        c.box(x - s * 0.3, y - s * 2, 2, s, HAIR[0])
        c.pen.polygon((x - 2 * s, y, x + 2 * s, y, x + 1.4 * s, y + 0.7 * s, x - 1.7 * s, y + 0.7 * s), c.pick(PAINT))
    c.box(0, 232, c.between(60, 150), 24, WOOD)


def field(c: Canvas) -> None:
    horizon, centre = c.between(105, 140), c.between(120, 260)
    c.outdoors(horizon, c.pick((GRASS, "#c2ab5c")))
    for row in range(-5, 6):
        c.pen.line((centre + row * 35, horizon, centre + row * 90, HEIGHT), "#66803f", 3)
    for _ in range(c.between(3, 6)):
        x = c.between(0, WIDTH)
        c.box(x - 3, horizon - 15, 6, 28, WOOD)
        c.oval(x, horizon - 28, 19, c.between(17, 26), "#3d6e3f")


def vehicle(c: Canvas) -> None:
    c.outdoors(170, ROAD)
    x, length, top = c.between(20, 100), c.between(200, 270), c.between(105, 130)
    c.pen.rounded_rectangle((x, top, x + length, 205), 12, c.pick(PAINT))
    for left in range(x + 14, x + length - 36, 44):
        c.box(left, top + 14, 32, 28, SKY)
    for wheel in (x + 45, x + length - 45):
        c.oval(wheel, 207, 20, 20, HAIR[0])
        c.oval(wheel, 207, 8, 8, HAIR[3])


def bridge(c: Canvas) -> None:
    c.outdoors(150, WATER)
    deck, span, stone = c.between(95, 125), c.between(95, 140), c.pick(("#9a8f80", "#8a5a48", "#66707a"))
    for x in range(-c.between(0, 80), WIDTH, span):
        c.pen.arc((x, deck + 4, x + span, deck + 120), 180, 360, stone, 12)
        c.box(x - 11, deck, 22, 90, stone)
    c.box(0, deck, WIDTH, 14, stone)


def stage(c: Canvas) -> None:
    c.fill(0, "#2b2740")
    c.fill(190, WOOD)
    c.oval(192, 208, c.between(110, 150), 17, "#dcc080")
    for x in range(c.between(85, 120), 310, c.between(48, 80)):
        c.person(x, c.between(112, 122), 13)
    for x in (0, WIDTH - 45):
        c.box(x, 0, 45, 215, "#8c2430")


def pitch(c: Canvas) -> None:
    c.outdoors(115, GRASS)
    x = c.between(20, 240)
    c.pen.line((x, 140, x, 80, x + 120, 80, x + 120, 140), WHITE, 4)
    c.box(0, 140, WIDTH, 2, WHITE)
    for x in range(c.between(40, 90), 350, 100):
        c.person(x + c.between(-20, 20), c.between(120, 160), 11)
    c.oval(c.between(80, 300), 238, 8, 8, WHITE)


SCENES: dict[str, Callable[[Canvas], None]] = {
    scene.__name__: scene
    for scene in (portrait, lectern, crowd, building, harbour, field, vehicle, bridge, stage, pitch)
}


def main() -> None:
    for line in RECORDS.read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        canvas = Canvas(record["id"])
        SCENES[record["_scene"]](canvas)
        path = RECORDS.parent / record["image"]
        path.parent.mkdir(exist_ok=True)
        canvas.image.save(path, quality=55, optimize=True)


if __name__ == "__main__":
    main()
