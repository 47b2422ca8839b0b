"""What is a caption, and what is only a stamp or an agency's note. The people and agencies are invented."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.reading.clean import one_line
from pipeline.reading.credits import photographers_words, why_no_caption

WORDS = "Ilse Varga steers the ferry into Port Ansley."
STAMPS = [
    *("SONY DSC", "OLYMPUS DIGITAL CAMERA    ", "SAMSUNG CAMERA PICTURES", "default", "DCIM\\100GOPRO\\G001.JPG"),
    *(
        "IMG_0412",
        "ferry.jpg",
        "Processed with VSCO with f2 preset",
        "Optimized by JPEGmini 3.9.2 0x77",
        "Exif_JPEG_420",
    ),
    *("Created with GIMP", "LEAD Technologies Inc. V1.01", "CREATOR: gd-jpeg v1.0 (using IJG JPEG v62), quality = 90"),
]
WRAPPED = [
    "May 6, 2019 - Port Ansley, Maine, U.S. - {} (Credit Image: © Cy Orr/Tern Wire) --- Image by © Cy Orr/Tern",
    "{} TERN WIRE Photo. Picture date: Monday May 6, 2019. See TW story SEA Ferry. Photo credit should read: Cy Orr",
    "{} Picture date: Monday May 6, 2019.",
    "PORT ANSLEY, MAINE - MAY 06: {} NOTE TO USER: User agrees to the terms. (Photo by Cy Orr/Getty Images)",
    "May 6, 2019; Port Ansley, ME, USA; {} Mandatory Credit: Cy Orr-Tern Sports",
    "TOPSHOT - {} (Photo by Cy Orr / AFP) / RESTRICTED TO EDITORIAL USE",
    "epa01234567 {} EPA/CY ORR EDITORIAL USE ONLY/NO SALES",
    "{}\nProcessed with VSCO with f2 preset",
]


@pytest.mark.parametrize("description", [None, "n/a", "Photo: Cy Orr", *STAMPS])
def test_a_stamp_or_a_credit_has_no_words_of_the_photographer(description):
    assert photographers_words(description) is None


@pytest.mark.parametrize("description", WRAPPED)
def test_an_agencys_notes_are_cut_from_the_ends(description):
    assert photographers_words(description.format(WORDS)) == WORDS


@pytest.mark.parametrize(
    "sentence",
    [
        "Ilse Varga shows a digital camera to pupils.",
        "Created by Ilse Varga, the mural covers the pier.",
        "Made with Photoshop skills and paint. The mural covers the pier.",
        "May 6, 2019 was the ferry's last day - and its busiest.",
        "The shop makes no sales on Sundays.",
    ],
)
def test_a_sentence_that_resembles_them_stays(sentence):
    assert (photographers_words(sentence), why_no_caption(sentence)) == (sentence, None)


@given(
    st.lists(st.sampled_from([WORDS, *STAMPS, *(part for form in WRAPPED for part in form.split("{}"))]), max_size=4)
)
def test_words_are_only_cut_from_the_ends(parts):
    assert (photographers_words(" ".join(parts)) or "") in (one_line(" ".join(parts)) or "")


@pytest.mark.parametrize("text", ["", " - ", "N/A", "#NAME?", "SONY DSC", "(AP Photo/Cy Orr)", "word " * 1200])
def test_what_a_build_takes_for_no_caption_has_a_reason(text):
    assert why_no_caption(text)
