"""Batching a stream."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Value = TypeVar("Value")


def chunked(values: Iterable[Value], size: int) -> Iterator[list[Value]]:
    stream = iter(values)
    while chunk := list(islice(stream, size)):
        yield chunk
