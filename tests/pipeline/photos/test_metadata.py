"""What photographers' software writes into a photo. All names here are invented."""

import io
from pathlib import Path

import pytest
from PIL import Image

from pipeline.desk.drafts import packet
from pipeline.desk.photos import read_photo
from pipeline.photos.prepare import prepare_photo
from tests.pipeline.photos.making import build, exiftool, grey, tagged, write_source
from warehouse.items.photos import People

pytestmark = pytest.mark.usefixtures("needs_exiftool")
FACES = "{RegionList=[{Type=Face,Name=Ada Lund,Area={X=0.8,Y=0.2}},{Type=Face,Name=Bo Reed,Area={X=0.2,Y=0.7}}%s]}"
WINDOWS = (
    "{Regions=[{PersonDisplayName=Ada Lund,Rectangle=0.7|, 0|, 1|, 1},{PersonDisplayName=Bo Reed,Rectangle=0.1|, 0}]}"
)


@pytest.mark.parametrize(
    ("tags", "people"),
    [
        (["-PersonInImage=Lund, Ada", "-PersonInImage=Bo Reed; Zoë Park"], People(("Ada Lund", "Bo Reed", "Zoë Park"))),
        ([f"-RegionInfo={FACES % ',{Type=Pet,Name=Rex}'}"], People(("Bo Reed", "Ada Lund"), True)),
        ([f"-RegionInfo={FACES % ''}", "-Orientation#=3"], People(("Ada Lund", "Bo Reed"), True)),
        ([f"-RegionInfo={FACES % ''}", "-PersonInImage=Cy Ott"], People(("Cy Ott", "Ada Lund", "Bo Reed"))),
        ([f"-RegionInfoMP={WINDOWS}"], People(("Bo Reed", "Ada Lund"), True)),
        (["-XMP:Creator=Ada Lund"], None),
    ],
)
def test_tagged_people_and_their_order(tmp_path, tags, people):
    assert People.unpack(prepare_photo(tagged(tmp_path / "a.jpg", *tags).read_bytes()).people) == people


def test_the_place_shown_wins_over_the_camera_s(tmp_path):
    created, shown = "-LocationCreated={City=Fen}", "-LocationShown={City=Port Ansley,CountryName=Norland}"
    places = [
        prepare_photo(tagged(tmp_path / "a.jpg", *tags).read_bytes()).place for tags in ([created], [created, shown])
    ]
    assert places == ["Fen", "Port Ansley, Norland"]


def test_a_sidecar_wins_unless_it_is_a_machine_s_draft(tmp_path):
    photo = tagged(tmp_path / "a.jpg", "-IPTC:Caption-Abstract=A note", "-IPTC:By-line=Mia Ott", "-IPTC:Credit=Wire")
    exiftool(photo, "-o", str(tmp_path / "a.xmp"), "-XMP:Description=A later note", "-XMP-iptcExt:Event=Ferry Day")
    assert read_photo(photo, 64).said[-4:] == ("A later note", "Ferry Day", "Mia Ott", "Wire")
    (tmp_path / "a.xmp").write_bytes(packet("A draft.", ""))
    assert read_photo(photo, 64).said.description == "A note"
    (tmp_path / "a.xmp").write_text("<x:xmpmeta")
    assert read_photo(photo, 64).checks == ["The sidecar a.xmp cannot be read"]


def test_a_build_keeps_the_people_and_nothing_of_the_description(tmp_path):
    words = ["-XMP:Description=Quayside", "-IPTC:Caption-Abstract=Quayside", "-EXIF:ImageDescription=Quayside"]
    content = tagged(tmp_path / "a.jpg", *words, "-PersonInImage=Ada Lund").read_bytes()
    built = build(write_source(tmp_path / "source", ["a.jpg"], {"a.jpg": content}))
    assert People.unpack(built.rows["a.jpg"].people).names == ("Ada Lund",)
    assert built.photo("a.jpg").jpeg == prepare_photo(grey(90)).jpeg
    assert b"Quayside" not in built.photo("a.jpg").pack() + repr(built.rows).encode()


def test_heic_and_avif_are_read_upright():
    heic = prepare_photo(Path(__file__).with_name("red.heic").read_bytes())  # 96 x 64, to be turned
    picture = Image.open(io.BytesIO(heic.jpeg))
    assert (heic.taken, picture.size) == ("2021-03-04", (64, 96))
    picture.save(avif := io.BytesIO(), "AVIF")
    red, green, _ = Image.open(io.BytesIO(prepare_photo(avif.getvalue()).jpeg)).getpixel((9, 9))
    assert red > 180 and green < 50
