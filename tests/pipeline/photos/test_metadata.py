"""What photographers' software writes into a photo, and beside it. All names here are invented."""

import hashlib
import io
import struct
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from pipeline.photos.metadata import Metadata
from pipeline.photos.originals import read_original, read_photo
from pipeline.photos.prepare import BadPhoto, full_size_jpeg, jpeg_and_metadata, prepare_photo, tags_of
from pipeline.photos.tags import NAMESPACES, xmp_packet
from tests.pipeline.photos.making import build, encoded, grey, raw_file, tagged, write_source
from warehouse.items.photos import MACHINE_WRITER, People

HEIC = Path(__file__).with_name("red.heic").read_bytes()  # It is stored as 96 x 64, with orientation 6.
FACES = "{RegionList=[{Type=Face,Name=Ada Lund,Area={X=0.8,Y=0.2}},{Type=Face,Name=Bo Reed,Area={X=0.2,Y=0.7}}%s]}"
WINDOWS = (
    "{Regions=[{PersonDisplayName=Ada Lund,Rectangle=0.1|, 0|, 0.8|, 1},"
    "{PersonDisplayName=Bo Reed,Rectangle=0.2|, 0|, 0.1|, 1}]}"
)
CY = {"iptcExt:PersonInImage": ["Cy Orr"], "photoshop:City": "Ansley"}
XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"


def metadata(content):
    return jpeg_and_metadata(content, 64)[1]


def with_segments(*segments, marker=b"\xff\xe1"):
    return grey(90)[:2] + b"".join(marker + (len(body) + 2).to_bytes(2) + body for body in segments) + grey(90)[2:]


def regions(attributes="", size=(96, 64)):
    """Ada is at the right of the stored pixels, and at the left once orientation 6 has turned them."""
    namespaces = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in NAMESPACES.items())
    faces = "".join(
        f'<rdf:li mwg-rs:Name="{name}"><mwg-rs:Area stArea:x="{x}" stArea:y="{y}"/></rdf:li>'
        for name, x, y in (("Bo Poe", 0.4, 0.2), ("Ada Lund", 0.45, 0.8))
    )
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" {namespaces}><rdf:Description {attributes}>
        <mwg-rs:Regions rdf:parseType="Resource"><mwg-rs:AppliedToDimensions stDim:w="{size[0]}" stDim:h="{size[1]}"/>
        <mwg-rs:RegionList><rdf:Bag>{faces}</rdf:Bag></mwg-rs:RegionList></mwg-rs:Regions>
        </rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


@pytest.mark.parametrize(
    ("tags", "people"),
    [
        ([f"-RegionInfo={FACES % ',{Type=Pet,Name=Rex}'}"], People(("Bo Reed", "Ada Lund"), True)),
        ([f"-RegionInfo={FACES % ''}", "-Orientation#=3"], People(("Ada Lund", "Bo Reed"), True)),
        ([f"-RegionInfo={FACES % ''}", "-PersonInImage=Cy Ott"], People(("Cy Ott", "Ada Lund", "Bo Reed"))),
        ([f"-RegionInfoMP={WINDOWS}", "-PersonInImage=Lund, Ada"], People(("Bo Reed", "Lund, Ada"), True)),
        (["-XMP-getty:Personality=Ada Lund"], People(("Ada Lund",))),
    ],
)
def test_tagged_people_and_their_order(tmp_path, needs_exiftool, tags, people):
    assert People.unpack(prepare_photo(tagged(tmp_path / "a.jpg", *tags).read_bytes()).people) == people


def test_names_stay_whole_and_placeholders_go():
    names = ["De La Cruz, Maria", "Cy Orr, ferry captain", "Bo Reed; Zoë Park", "Unknown", "Ignored", "Person 3", "?"]
    keywords = {"dc:subject": ["ferry", "Cy Orr"], "lr:hierarchicalSubject": ["People|Cy Orr", "Places|Ansley"]}
    read = metadata(with_segments(XMP_HEADER + xmp_packet({"iptcExt:PersonInImage": names, **keywords})))
    assert read.people == People(("De La Cruz, Maria", "Cy Orr, ferry captain", "Bo Reed", "Zoë Park"))
    assert read.keywords == ("ferry", "Cy Orr", "Ansley")


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "WEBP", "HEIC"])
def test_left_and_right_do_not_depend_on_the_format(tmp_path, needs_exiftool, kind):
    (tmp_path / "regions").write_bytes(regions())
    content = HEIC if kind == "HEIC" else encoded(Image.new("RGB", (96, 64)), kind)
    photo = tagged(tmp_path / f"a.{kind}", f"-XMP<={tmp_path / 'regions'}", "-EXIF:Orientation#=6", content=content)
    jpeg, read = read_photo(photo, 64)
    assert (Image.open(io.BytesIO(jpeg)).size, read.people) == ((64, 96), People(("Ada Lund", "Bo Poe"), True))


def test_regions_that_were_drawn_on_another_shape_give_no_order():
    assert metadata(with_segments(XMP_HEADER + regions())).people.left_to_right
    assert not metadata(with_segments(XMP_HEADER + regions(size=(64, 96)))).people.left_to_right


def png_with_profile(kind, block):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(f"Raw profile type {kind}", f"\n{kind}\n{len(block):8}\n{block.hex()}\n")
    return encoded(Image.new("L", (4, 4)), "PNG", pnginfo=chunks)


def extended(packet):
    header = b"http://ns.adobe.com/xmp/extension/\0" + b"0" * 32 + len(packet).to_bytes(4)
    return with_segments(header + (99).to_bytes(4) + packet[99:], header + bytes(4) + packet[:99])


@pytest.mark.parametrize(
    "content",
    [
        with_segments(b"XMP\0://ns.adobe.com/xap/1.0/\0" + xmp_packet(CY)),
        with_segments(XMP_HEADER + xmp_packet(CY), XMP_HEADER + xmp_packet({"xmp:Rating": "3"})),
        with_segments(XMP_HEADER + xmp_packet(CY) + b"\0\0"),
        extended(xmp_packet(CY)),
        png_with_profile("xmp", xmp_packet(CY)),
    ],
    ids=["odd header", "two packets", "padded", "extended", "png profile"],
)
def test_irregular_xmp_is_read(content):
    assert metadata(content) == Metadata(place="Ansley", people=People(("Cy Orr",)))


@pytest.mark.parametrize("kind", ["GIF", "PNG", "TIFF"])
def test_what_exiftool_writes_into_other_formats_is_read(tmp_path, needs_exiftool, kind):
    tags = ["-XMP:CreateDate=2024:03:04 10:00:00", "-XMP:Creator=Mia Ott", "-XMP:Creator=Bo Li", "-IPTC:City=Zürich"]
    photo = tagged(tmp_path / f"a.{kind}", *tags, content=encoded(Image.new("L", (4, 4)), kind))
    place = None if kind == "GIF" else "Zürich"  # A GIF holds no IIM.
    assert read_photo(photo, 64)[1] == Metadata(taken="2024-03-04", place=place, creator="Mia Ott and Bo Li")


def test_damaged_xmp_gives_a_check():
    read = metadata(with_segments(XMP_HEADER + xmp_packet(CY).replace(b"</x:xmpmeta>", b"</x:other>")))
    assert (read.place, read.checks) == ("Ansley", ("The photo's metadata is damaged, and some of it may be missing",))


@pytest.mark.parametrize(
    ("in_iim", "is_stale", "place"),
    [(b"Norman", False, "Łódź Fabryczna"), (b"Norman", True, "Norman"), (b"??d? Fabryczna", True, "Łódź Fabryczna")],
)
def test_iim_wins_if_it_was_changed_last(in_iim, is_stale, place):
    iim = struct.pack(">BBBH", 28, 2, 90, len(in_iim)) + in_iim
    resources = {0x425: hashlib.md5(b"older" if is_stale else iim).digest(), 0x404: iim}
    block = b"".join(b"8BIM" + struct.pack(">HHI", key, 0, len(value)) + value for key, value in resources.items())
    xmp = with_segments(XMP_HEADER + xmp_packet({"photoshop:City": "Łódź Fabryczna"}))
    photoshop = b"\xff\xed" + (len(block) + 16).to_bytes(2) + b"Photoshop 3.0\0" + block
    assert metadata(xmp[:2] + photoshop + xmp[2:]).place == place


def test_the_place_shown_wins_over_the_camera_s(tmp_path, needs_exiftool):
    photo = tagged(tmp_path / "a.jpg", "-LocationCreated={City=Fen}")
    assert read_photo(photo, 64)[1].place == "Fen"
    tagged(photo, "-LocationShown={City=Port Ansley,CountryName=Norland}", content=photo.read_bytes())
    assert read_photo(photo, 64)[1].place == "Port Ansley, Norland"


@pytest.fixture
def photo(tmp_path):
    own = {"dc:description": "A note", "iptcCore:Location": "Quay", "iptcExt:PersonInImage": ["Di Marsh"]}
    return tagged(tmp_path / "a.jpg", content=with_segments(XMP_HEADER + xmp_packet(own)))


def test_a_photo_s_sidecars_win_unless_they_are_empty_damaged_or_a_machine_s(photo):
    own = read_photo(photo, 64)[1]
    sidecar = photo.with_suffix(".xmp")
    photo.with_name("a.jpg.xmp").write_bytes(xmp_packet({"xmp:Rating": "1", "dc:description": " "}))
    sidecar.write_bytes(xmp_packet(CY))
    assert read_photo(photo, 64)[1] == Metadata(place="Ansley", people=People(("Cy Orr",)), description="A note")
    sidecar.write_bytes(xmp_packet({"dc:description": "A draft.", "photoshop:CaptionWriter": MACHINE_WRITER}))
    assert read_photo(photo, 64)[1] == own
    sidecar.write_text("<x:xmpmeta")
    assert read_photo(photo, 64)[1] == own._replace(checks=("The sidecar a.xmp cannot be read",))


def test_a_sidecar_turns_the_photo_with_its_faces(photo):
    picture = read_original(photo).picture()
    photo.with_suffix(".xmp").write_bytes(regions('tiff:Orientation="6"'))
    jpeg, read = read_photo(photo, 64)
    assert (Image.open(io.BytesIO(jpeg)).size, read.people) == ((30, 40), People(("Ada Lund", "Bo Poe"), True))
    assert read_original(photo).picture() == picture


@pytest.mark.parametrize(
    ("name", "mark", "twin"),
    [("a.NEF.xmp", "", "b.NEF"), ("a.xmp", 'photoshop:SidecarForExtension="NEF"', "b.NEF"), ("a.xmp", "", "a.NEF")],
)
def test_a_raw_twin_s_sidecar_only_fills_gaps(photo, name, mark, twin):
    photo.with_name(twin).touch()
    photo.with_name(name).write_bytes(regions(f'tiff:Orientation="6" photoshop:DateCreated="2024-03-04" {mark}'))
    jpeg, read = read_photo(photo, 64)
    assert (Image.open(io.BytesIO(jpeg)).size, read.taken, read.people.names) == ((40, 30), "2024-03-04", ("Di Marsh",))
    assert read.checks == (f"Some tags are from {name}, which belongs to another file",)
    photo.write_bytes(grey(90))
    assert read_photo(photo, 64)[1].people == People(("Bo Poe", "Ada Lund"), left_to_right=False)


def test_a_raw_file_is_read_through_its_preview(tmp_path, needs_exiftool):
    raw = raw_file(tmp_path / "a.DNG", grey(200), "-Orientation#=6", "-IPTC:Caption-Abstract=A note", "-Artist=Mia Ott")
    raw.with_suffix(".xmp").write_bytes(xmp_packet(CY))
    jpeg, read = read_photo(raw, 64)
    preview = Image.open(io.BytesIO(jpeg))
    assert (preview.size, preview.getpixel((0, 0))) == ((30, 40), (200, 200, 200))
    assert read == Metadata(place="Ansley", people=People(("Cy Orr",)), description="A note", creator="Mia Ott")
    with pytest.raises(BadPhoto, match="raw file"):
        read_photo(tagged(tmp_path / "b.nef", content=b"II*\0 and no more"), 64)
    built = build(write_source(tmp_path, [raw.name, "c.jpg"], {"c.jpg": grey(9)}))
    assert built.rows[raw.name].detail.endswith("a camera's raw file; export a JPEG")


def test_a_full_size_copy_keeps_the_pixels_and_only_the_given_tags():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.ImageDescription] = "private"
    content = encoded(Image.effect_noise((400, 300), 50).convert("RGB"), exif=exif, comment="private") + b"private"
    copy = full_size_jpeg(content, tags_of(content), CY)
    before, after = (ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg))) for jpeg in (content, copy))
    assert (after.size, after.tobytes()) == (before.size, before.tobytes())
    assert b"private" not in copy
    assert metadata(copy) == Metadata(place="Ansley", people=People(("Cy Orr",)))


def test_a_build_keeps_the_people_and_nothing_of_the_description(tmp_path):
    content = with_segments(XMP_HEADER + xmp_packet({"dc:description": "Quayside", **CY}))
    built = build(write_source(tmp_path / "source", ["a.jpg"], {"a.jpg": content}))
    assert People.unpack(built.rows["a.jpg"].people).names == ("Cy Orr",)
    assert built.photo("a.jpg").jpeg == prepare_photo(grey(90)).jpeg
    assert b"Quayside" not in built.photo("a.jpg").pack() + repr(built.rows).encode()


def test_heic_and_avif_are_read_upright():
    heic = prepare_photo(HEIC)
    picture = Image.open(io.BytesIO(heic.jpeg))
    assert (heic.taken, picture.size) == ("2021-03-04", (64, 96))
    red, green, _ = Image.open(io.BytesIO(prepare_photo(encoded(picture, "AVIF")).jpeg)).getpixel((9, 9))
    assert red > 180 and green < 50
