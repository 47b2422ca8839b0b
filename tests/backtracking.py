"""Counts the steps that a backtracking matcher such as `re` takes, so that its growth is tested without a clock."""

import ast
import importlib
import re
from contextlib import suppress
from pathlib import Path
from re import _constants as c
from re import _parser

ROOT = Path(__file__).parents[1]
# A bounded repeat is cut short, so that short texts already show how the steps grow. A long one of a group is not,
# since it may be exponential up to its bound.
_BOUND, _FEW = 3, 10
_ONE_LETTER = (c.ANY, c.LITERAL, c.NOT_LITERAL, c.IN)
_LETTERS = "aA1 .,\n(<-'\"/"
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w", "NOT_DIGIT": r"\D", "NOT_SPACE": r"\S", "NOT_WORD": r"\W"}
_ANCHORED, _SEARCHING = {"match", "fullmatch"}, {"search", "finditer", "findall", "sub", "subn", "split"}


class TooManySteps(Exception):
    pass


def _accepts(op, value, letter, fold):
    if op is c.ANY:
        return letter != "\n"
    if op in (c.LITERAL, c.NOT_LITERAL):
        return (chr(value) == letter or (fold and chr(value).lower() == letter.lower())) == (op is c.LITERAL)
    if op is c.RANGE:
        return any(value[0] <= ord(each) <= value[1] for each in (letter, letter.swapcase()[0])[: 1 + bool(fold)])
    if op is c.CATEGORY:
        return bool(re.match(_CLASSES[str(value).removeprefix("CATEGORY_")], letter))
    negated = value[0][0] is c.NEGATE
    return any(_accepts(*each, letter, fold) for each in value[negated:]) != negated


def _is_at(where, text, at):
    if where in (c.AT_BOUNDARY, c.AT_NON_BOUNDARY):
        sides = (bool(re.match(r"\w", side)) for side in (text[at - 1 : at], text[at : at + 1]))
        return (len(set(sides)) == 2) == (where is c.AT_BOUNDARY)
    return at == (0 if where in (c.AT_BEGINNING, c.AT_BEGINNING_STRING) else len(text))


class Matcher:
    def __init__(self, text, limit):
        self.text, self.steps, self.limit, self.groups = text, 0, limit, {}

    def ends(self, items, at, fold, index=0):
        """Where a match from `at` can end, in the order in which `re` tries them."""
        if index == len(items):
            yield at
            return
        for middle in self._ends_of_one(*items[index], at, fold):
            yield from self.ends(items, middle, fold, index + 1)

    def _repeat(self, low, high, items, at, fold, lazy):
        stack = [(at, self.ends(items, at, fold))]
        yield from [at] * (lazy and not low)
        while stack:
            start, rest = stack[-1]
            if len(stack) > high or (end := next(rest, None)) is None:
                stack.pop()
                yield from [start] * (not lazy and len(stack) >= low)
            elif end > start or len(stack) <= low:
                yield from [end] * (lazy and len(stack) >= low)
                stack.append((end, self.ends(items, end, fold)))

    def _ends_of_one(self, op, value, at, fold):
        self.steps += 1
        if self.steps > self.limit:
            raise TooManySteps
        if op in (c.MAX_REPEAT, c.MIN_REPEAT, c.POSSESSIVE_REPEAT):
            low, high, items = value
            if high < (c.MAXREPEAT if len(items) == 1 and items[0][0] in _ONE_LETTER else _FEW):
                high = min(high, _BOUND)
            for end in self._repeat(min(low, _BOUND), high, items.data, at, fold, op is c.MIN_REPEAT):
                yield end
                if op is c.POSSESSIVE_REPEAT:
                    return
        elif op is c.SUBPATTERN:
            for end in self.ends(value[3].data, at, fold or value[1] & re.IGNORECASE):
                self.groups[value[0]] = self.text[at:end]
                yield end
        elif op is c.ATOMIC_GROUP:
            for end in self.ends(value.data, at, fold):
                yield end
                return
        elif op in (c.BRANCH, c.GROUPREF_EXISTS):
            for items in filter(None, value[1] if op is c.BRANCH else value[1:]):
                yield from self.ends(items.data, at, fold)
            if op is c.BRANCH and not all(value[1]):
                yield at
        elif op in (c.ASSERT, c.ASSERT_NOT):
            start = at if value[0] > 0 else at - value[1].getwidth()[0]
            if (start >= 0 and next(self.ends(value[1].data, start, fold), None) is not None) == (op is c.ASSERT):
                yield at
        elif op is c.GROUPREF:
            if self.text.startswith(group := self.groups.get(value, ""), at):
                yield at + len(group)
        elif op is c.AT:
            if _is_at(value, self.text, at):
                yield at
        elif at < len(self.text) and _accepts(op, value, self.text[at], fold):
            yield at + 1


def steps(pattern, text, method, limit=200_000):
    """Of `match`, `fullmatch`, or for any other `method` of finding every match."""
    items, matcher, at = _parser.parse(pattern.pattern, pattern.flags).data, Matcher(text, limit), 0
    while at <= (0 if method in _ANCHORED else len(text)):
        ends = matcher.ends(items, at, pattern.flags & re.IGNORECASE)
        at = max(at + 1, next((end for end in ends if method != "fullmatch" or end == len(text)), 0))
    return matcher.steps


def example(items, random):
    """A text that these parts of a pattern may match."""
    text = ""
    for op, value in items:
        if op in (c.MAX_REPEAT, c.MIN_REPEAT, c.POSSESSIVE_REPEAT):
            text += "".join(example(value[2], random) for _ in range(min(value[1], random.randint(value[0] > 0, 2))))
        elif op in (c.SUBPATTERN, c.ATOMIC_GROUP):
            text += example(value[3] if op is c.SUBPATTERN else value, random)
        elif op is c.BRANCH:
            text += example(random.choice(value[1]), random)
        elif op is c.LITERAL:
            text += chr(value)
        elif op is c.ASSERT and random.random() < 0.8:
            text += example(value[1], random)
        elif op in (c.ANY, c.NOT_LITERAL, c.IN):
            own = (
                [chr(x if kind is c.LITERAL else x[0]) for kind, x in value if kind in (c.LITERAL, c.RANGE)]
                if op is c.IN
                else []
            )
            text += random.choice([each for each in (*_LETTERS, *own) if _accepts(op, value, each, False)] or ["x"])
    return text


def slow_text(pattern, method, random, tries):
    """A text on which the steps grow faster than its length, if one is found: (start, repeated piece, end)."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    for _ in range(tries):
        text = example(tree, random) or "a"
        at = random.randrange(len(text))
        start, piece = text[: at * (random.random() < 0.8)], text[at : at + random.choice([1, 1, 2, 3, 4, 6, 9])]
        if random.random() < 0.25:
            start, piece = "", text[: at + 1]
        end = random.choice(["\0", "!\0", "\n\0", text[at + len(piece) : -1] + "\0"])
        try:
            a, b, c_ = (steps(pattern, start + piece * count + end, method) for count in (12, 24, 36))
        except TooManySteps:
            return start, piece, end
        if c_ - b > 1.15 * (b - a) + 6:
            return start, piece, end
    return None


class _Words(dict):
    """A module's names. A local one, which holds escaped words, reads as one word."""

    def __missing__(self, name):
        if name in __builtins__:
            raise KeyError(name)
        return "word"


def _text_of(node, names):
    if isinstance(node, ast.JoinedStr):
        return "".join(_text_of(each, names) for each in node.values)
    node = node.value if isinstance(node, ast.FormattedValue) else node
    with suppress(Exception):
        value = eval(compile(ast.Expression(node), "", "eval"), {}, names)
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return "word"


def patterns():
    """(place, pattern, method) for each use of `re` in the source. A compiled one has each method that is named."""
    files = [path for package in ("tasks", "pipeline", "warehouse") for path in sorted((ROOT / package).rglob("*.py"))]
    sources = {path: path.read_text() for path in files}
    for path, source in sources.items():
        if not re.search(r"\bre\.\w+\(", source):
            continue
        names = _Words(vars(importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))))
        for node in ast.walk(ast.parse(source)):
            method = getattr(getattr(node, "func", None), "attr", None)
            if method not in {"compile", *_ANCHORED, *_SEARCHING} or getattr(node.func.value, "id", None) != "re":
                continue
            flags = re.IGNORECASE if re.search(r"\bre\.I(GNORECASE)?\b", ast.unparse(node)) else 0
            pattern, methods = re.compile(_text_of(node.args[0], names), flags), {method}
            if method == "compile":
                spellings = (pattern.pattern, pattern.pattern.encode("latin-1", "replace"))
                own = [name for name, value in names.items() if getattr(value, "pattern", None) in spellings]
                texts = [text for text in sources.values() if text is source or (own and own[0][0] != "_")]
                methods = {use for name in own for text in texts for use in re.findall(rf"\b{name}\.(\w+)\(", text)}
            for use in {each if each in _ANCHORED else "search" for each in methods} or {"search"}:
                yield f"{path.relative_to(ROOT)}:{node.lineno}", pattern, use
