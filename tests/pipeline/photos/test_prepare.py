import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from pipeline.features.image_encoders import ResNetEncoder
from pipeline.photos import prepare as photos
from pipeline.photos.prepare import BadPhoto, prepare_photo
from pipeline.runtime.hardware import Hardware
from pipeline.settings.features import ImageSettings
from tests.pipeline.photos.making import described, encoded, grey

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP")


def photo_pixels(jpeg):
    return ResNetEncoder(ImageSettings(), Hardware()).preprocess(Image.open(io.BytesIO(jpeg)).convert("RGB")).numpy()


def opened(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content))


def prepared(content: bytes) -> Image.Image:
    image = opened(prepare_photo(content).jpeg)
    assert (image.format, image.mode) == ("JPEG", "RGB")
    return image


def scene(width: int, height: int) -> Image.Image:
    cells = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(cells).resize((width, height), Image.Resampling.BICUBIC)


def distance(first: object, second: object) -> float:
    return float(np.abs(np.asarray(first, float) - np.asarray(second, float)).mean())


@pytest.mark.parametrize(
    ("size", "stored"),
    [
        ((2401, 1601), (384, 256)),
        ((300, 900), (256, 768)),
        ((224, 224), (224, 224)),
        ((500, 200), (500, 200)),
        ((6000, 300), (1024, 256)),
        ((1, 900), (1, 4)),
    ],
)
def test_photos_are_reduced_and_never_enlarged(size, stored):
    content = encoded(scene(*size))
    assert prepared(content).size == stored
    pixels = photo_pixels(prepare_photo(content).jpeg)
    assert (pixels.shape, pixels.dtype) == ((224, 224, 3), np.uint8)


@pytest.mark.parametrize("size", [(2400, 1600), (1100, 2200), (6000, 1200), (150, 100)])
def test_the_input_is_the_centre_of_a_plain_resize(size):
    original = scene(*size)
    whole = original.resize([side * 256 // min(size) for side in size], Image.Resampling.LANCZOS)
    left, top = ((side - 224) // 2 for side in whole.size)
    pixels = photo_pixels(prepare_photo(encoded(original, quality=98)).jpeg)
    assert distance(pixels, whole.crop((left, top, left + 224, top + 224))) < 2


def test_a_ready_photo_is_not_cropped_again():
    jpeg = prepare_photo(encoded(scene(224, 224))).jpeg
    assert np.array_equal(photo_pixels(jpeg), opened(jpeg))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encoded(scene(120, 80), format, exif=exif)
    assert distance(prepared(content), ImageOps.exif_transpose(opened(content))) < 4


@pytest.mark.parametrize(
    ("image", "format", "options", "colour"),
    [
        (Image.new("CMYK", (9, 9), (0, 255, 255, 0)), "JPEG", {}, (255, 0, 0)),
        (Image.new("L", (9, 9), 90), "JPEG", {}, (90, 90, 90)),
        (Image.new("1", (9, 9), 1), "PNG", {}, (255, 255, 255)),
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "PNG", {}, (255, 255, 255)),
        (Image.new("LA", (9, 9), (0, 128)), "PNG", {}, (127, 127, 127)),
        (Image.new("P", (9, 9), 0), "GIF", {"transparency": 0}, (255, 255, 255)),
        (Image.new("I;16", (9, 9), 16384), "PNG", {}, (64, 64, 64)),
        (Image.new("I;16B", (9, 9), 16384), "TIFF", {}, (64, 64, 64)),
        (Image.new("F", (9, 9), 0.25), "TIFF", {}, (64, 64, 64)),
        (Image.new("RGB", (9, 9), "blue"), "WEBP", {"lossless": True}, (0, 0, 255)),
        (Image.new("RGB", (9, 9), "blue"), "JPEG", {"icc_profile": b"broken"}, (0, 0, 255)),
        (Image.new("RGB", (9, 9), "red"), "GIF", {"append_images": [Image.new("RGB", (9, 9))]}, (255, 0, 0)),
    ],
)
def test_every_kind_of_pixel_becomes_rgb(image, format, options, colour):
    assert distance(prepared(encoded(image, format, **options)), colour) < 2


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    assert distance(prepared(encoded(Image.new("RGB", (9, 9), "red"), icc_profile=swapped)), (0, 0, 255)) < 3


def claiming(side: int) -> bytes:
    png = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not an image"),
        (b"<!DOCTYPE html><title>Gone</title>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encoded(scene(400, 300))[:3000], "damaged image"),
        (encoded(scene(400, 300))[:30], "damaged image"),
        (encoded(scene(400, 300), "PNG")[:3000], "damaged image"),
        (claiming(11_000), "too many pixels"),
        (claiming(100_000), "too many pixels"),
    ],
    ids=range(8),
)
def test_bad_files_have_a_reason(content, reason):
    with pytest.raises(BadPhoto) as caught:
        prepare_photo(content)
    assert caught.value.reason == reason


def test_the_byte_limit(monkeypatch):
    monkeypatch.setattr(photos, "MAX_BYTES", 100)
    with pytest.raises(BadPhoto, match="too large"):
        prepare_photo(grey(0))


@given(st.sampled_from(FORMATS), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=4))
def test_a_corrupted_file_is_a_photo_or_a_reject(format, changes):
    content = bytearray(encoded(scene(32, 24), format))
    for at, value in changes:
        content[at % len(content)] = value
    try:
        assert photo_pixels(prepare_photo(bytes(content)).jpeg).shape == (224, 224, 3)
    except BadPhoto as error:
        assert changes and error.detail


XMP = b"""<?xpacket begin="" id="x"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<r:Description xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:p="http://ns.adobe.com/photoshop/1.0/"
 p:DateCreated="2021-03-04T10:00:00Z" p:City="Fen &amp; Ford"><p:State>Ohio</p:State></r:Description>
</x:xmpmeta><?xpacket end="w"?>"""


@pytest.mark.parametrize(
    ("fields", "taken", "place"),
    [
        ({}, None, None),
        ({"taken": "2019:07:08 09:10:11"}, "2019-07-08", None),
        ({"taken": "0000:00:00 00:00:00"}, None, None),
        ({"taken": "2020:01:01", "iptc": {55: b"20200102", 90: b"Cr\xe9val", 101: b"US"}}, "2020-01-02", "Créval, US"),
        ({"iptc": {55: b"20200102", 90: b"Elsewhere"}, "xmp": XMP}, "2021-03-04", "Fen & Ford, Ohio"),
        ({"taken": "2019:07:08", "xmp": XMP[:150]}, "2019-07-08", None),
        ({"taken": "2021:03:04", "iptc": {55: b"19650000"}}, None, None),
        ({"taken": "2021:03:04", "xmp": XMP.replace(b"2021-03-04T10:00:00Z", b"1965-06")}, None, "Fen & Ford, Ohio"),
        ({"taken": "2021:03:04", "iptc": {55: b"19650607"}}, "1965-06-07", None),
        ({"taken": "2019:06:24", "iptc": {55: b"20250303"}}, None, None),
        ({"taken": "2019:06:24", "iptc": {55: b"20190630"}}, None, None),
        ({"taken": "2019:06:24", "iptc": {55: b"20190601"}}, None, None),
        ({"iptc": {55: b"20230304", 120: b"File photo dated 17/05/22 of the ferry."}}, None, None),
        ({"iptc": {55: b"20230304", 120: b"The ferry on May 17, 2022."}}, None, None),
        ({"iptc": {55: b"20230304", 120: b"FILE - The ferry."}}, None, None),
        ({"taken": "2023:03:04", "iptc": {120: b"(FILES) The ferry on 17 May 2022."}}, None, None),
        ({"iptc": {55: b"20220517", 120: b"FILE - The ferry on May 17, 2022."}}, "2022-05-17", None),
        ({"taken": "2023:03:04", "iptc": {120: b"A vigil for Cy Orr, who died on May 17, 2022."}}, "2023-03-04", None),
        ({"iptc": {90: b"PORT ANSLEY", 95: b"-", 101: b"USA"}}, None, "Port Ansley, USA"),
        ({"iptc": {90: "Montréal".encode("mac_roman")}}, None, "Montréal"),
        ({"iptc": {90: "Zürich".encode("mac_roman")}}, None, "Zürich"),
    ],
)
def test_date_and_place_are_read_and_leave_the_pixels_alone(fields, taken, place):
    photo = prepare_photo(described(**fields))
    assert (photo.taken, photo.place) == (taken, place)
    assert photo.jpeg == prepare_photo(described()).jpeg


@pytest.mark.parametrize("progressive", [False, True])
def test_a_small_jpeg_keeps_its_pixels_and_loses_its_metadata(progressive):
    picture, exif = Image.radial_gradient("L").resize((300, 200)).convert("RGB"), Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2021:03:04 05:06:07"
    plain, tagged = io.BytesIO(), io.BytesIO()
    picture.save(plain, "JPEG", progressive=progressive)
    picture.save(tagged, "JPEG", progressive=progressive, exif=exif, comment="private")
    photo = prepare_photo(tagged.getvalue() + b"a trailer")
    assert (photo.jpeg, photo.taken) == (plain.getvalue(), "2021-03-04")
    with pytest.raises(BadPhoto, match="damaged"):
        prepare_photo(plain.getvalue()[:-400])


def test_decoding_at_a_fraction_of_the_size_is_close_to_decoding_whole():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8))
    large = io.BytesIO()
    noise.resize((2048, 1365), Image.Resampling.BICUBIC).save(large, "JPEG", quality=90)
    ours, plain = Image.open(io.BytesIO(prepare_photo(large.getvalue()).jpeg)), Image.open(large)
    plain = plain.resize(ours.size, Image.Resampling.LANCZOS)
    assert np.abs(np.asarray(ours.convert("L"), float) - np.asarray(plain.convert("L"))).mean() < 1.5
