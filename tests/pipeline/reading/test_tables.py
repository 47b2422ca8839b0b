"""The table reader that every command shares."""

import pytest

from pipeline.reading.tables import MissingHeader, read_records, read_table
from warehouse.errors import JoganicError

KNOWN = ("image", "caption", "alt_text")


def read(tmp_path, content, reader=read_table):
    (path := tmp_path / "table").write_bytes(content.encode())
    return list(reader(path, KNOWN, lambda names: {"image", "caption"} <= set(names)))


def test_rows_have_the_numbers_that_a_spreadsheet_and_an_editor_show(tmp_path):
    rows = read(tmp_path, 'Monday;;\n\n Image ;CAPTION;Alt Text;Desk\na.jpg;"One,\ntwo.";;metro\n;;\nb.jpg;\'=Three.\n')
    assert [row[:3] for row in rows] == [
        (4, 4, {"image": "a.jpg", "caption": "One,\ntwo.", "alt_text": "", "Desk": "metro"}),
        (6, 7, {"image": "b.jpg", "caption": "=Three."}),
    ]


@pytest.mark.parametrize("above", [1, 200])
def test_rows_that_a_sort_has_put_above_the_header_are_read(tmp_path, above):
    lines = [f"a{number}.jpg,{'word ' * 500}," for number in range(above)] + ["image,caption,alt_text", "z.jpg,Last.,"]
    assert [row.number for row in read(tmp_path, "\n".join(lines))] == [*range(1, above + 1), above + 2]


def test_a_repeated_header_is_left_out_and_extra_cells_are_told(tmp_path):
    rows = read(tmp_path, "image,caption\na.jpg,One, two.\n\ufeffimage,caption\nb.jpg,Three.,\n")
    assert [(row.cells["image"], row.has_extra_cells) for row in rows] == [("a.jpg", True), ("b.jpg", False)]


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        ("", MissingHeader, "no row"),
        ("photo,text\na.jpg,One.\n", MissingHeader, "no row"),
        ("image,caption,Caption\n", JoganicError, "two columns named 'caption'"),
        ("image,caption\na.jpg,One.\ncaption,image\n", JoganicError, "different headers"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, content, error, message):
    with pytest.raises(error, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("content", ['{"Caption": "One.", "story": "x"}\n7\n', '[{"caption": "One."}, 7]'])
def test_json_records_keep_their_known_fields(tmp_path, content):
    assert [row.cells for row in read(tmp_path, content, read_records)] == [{"caption": "One."}, {}]
