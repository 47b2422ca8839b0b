"""The check that section 7 of the paper asks for: does the model overuse the names that it has seen most?"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable

_BANDS = {0: "None", 1: "1 or 2", 3: "3 to 9", 10: "10 to 99", 100: "100 or more"}  # by count in training captions
_LISTED = 10


def bias_tables(training: Iterable[set[str]], pairs: Iterable[tuple[set[str], set[str]]]) -> dict[str, list[list[str]]]:
    """`training` has each training caption's names. `pairs` has those of each draft and its published caption."""
    seen = Counter(name for names in training for name in names)
    drafted, published, found = Counter[str](), Counter[str](), Counter[str]()
    for in_draft, in_published in pairs:
        drafted.update(in_draft)
        published.update(in_published)
        found.update(in_draft & in_published)
    if not published:
        return {}
    bands = [["Training captions", "In drafts", "Published", "Ratio", "Recall, %"]]
    for band, label in enumerate(_BANDS.values(), 1):
        written, expected, right = (
            sum(count for name, count in counts.items() if bisect_right(list(_BANDS), seen[name]) == band)
            for counts in (drafted, published, found)
        )
        if written or expected:
            shares = [f"{written / expected:.2f}", f"{100 * right / expected:.1f}"] if expected else ["-", "-"]
            bands.append([label, f"{written:,}", f"{expected:,}", *shares])
    excess = sorted((drafted - published).items(), key=lambda pair: (-pair[1], pair[0]))[:_LISTED]
    names = [[name, *(f"{counts[name]:,}" for counts in (seen, drafted, published))] for name, _ in excess]
    return {
        "By frequency": bands,
        "Most over-produced": [["Name", "Training captions", "In drafts", "Published"], *names],
    }
