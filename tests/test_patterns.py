"""No regular expression takes more than linear time on users' text."""

import random
import re

import pytest

from tests.backtracking import patterns, slow_text, steps


def test_every_pattern_of_the_source_is_linear():
    found = list(patterns())
    slow = {
        place: slow_text(pattern, method, random.Random(0), 40) for place, pattern, method in sorted(found, key=str)
    }
    assert len(found) > 100 and {place: text for place, text in slow.items() if text} == {}


@pytest.mark.parametrize(
    ("pattern", "method"),
    [
        (r"Photo by (?:[^.!?]|(?<=\b\w)\.|\.(?=\S))+$", "match"),
        (r"(?:/(?:For )?[A-Z]\w*(?: [A-Z]\w*)*)+", "fullmatch"),
        (r"\s*\(", "search"),
        (r"\w+\w+!", "match"),
        (r"<p[^>]*>", "search"),
    ],
)
def test_slow_patterns_are_found(pattern, method):
    assert slow_text(re.compile(pattern), method, random.Random(0), 300)


def test_steps_are_counted_as_re_would_take_them():
    assert [steps(re.compile(r"a*b"), "a" * count, "search") for count in (1, 2, 3)] == [8, 15, 24]
    assert steps(re.compile(r"a*+b"), "aaa", "match") == 6
