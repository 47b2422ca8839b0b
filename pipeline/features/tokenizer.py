"""Turning text into byte-pair tokens, and tokens back into text."""

from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from models.context import EOS


class ArticleTokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]  # Each token's first character, and the one after its last.
    lines: list[int]  # The line of the text that each token is on, from 0.

    def first(self, count: int | None) -> "ArticleTokens":
        return ArticleTokens(self.ids[:count], self.offsets[:count], self.lines[:count])


class TextTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # The characters "</s>" in an article are only text.

    def __reduce__(self) -> tuple[type["TextTokenizer"], tuple[Tokenizer]]:
        return TextTokenizer, (self._tokenizer,)  # A pickled tokenizer forgets `encode_special_tokens`.

    @classmethod
    def load(cls, path: Path) -> "TextTokenizer":
        return cls(Tokenizer.from_file(str(path)))

    @classmethod
    def of_bytes(cls) -> "TextTokenizer":
        """Return a tokenizer of single bytes with RoBERTa's special ids, so that a random encoder downloads nothing."""
        entries = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        tokenizer = Tokenizer(models.BPE({entry: index for index, entry in enumerate(entries)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        return cls(tokenizer)

    def save(self, path: Path) -> None:
        self._tokenizer.save(str(path))

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def article(self, text: str, *, leading_space: bool) -> ArticleTokens:
        """Tokenise line by line. With `leading_space`, a word has the same tokens at the start of a line as inside."""
        prefix = " " if leading_space else ""
        tokens = ArticleTokens([], [], [])
        line_start = 0
        for number, line in enumerate(text.split("\n")):
            line_end = line_start + len(line) + 1  # The line break belongs to the line before it.
            encoding = self._tokenizer.encode(prefix + text[line_start:line_end], add_special_tokens=False)
            shift = line_start - len(prefix)
            tokens.ids.extend(encoding.ids)
            tokens.offsets.extend((max(line_start, start + shift), end + shift) for start, end in encoding.offsets)
            tokens.lines.extend([number] * len(encoding.ids))
            line_start = line_end
        return tokens

    def caption(self, text: str, limit: int, *, leading_space: bool) -> list[int]:
        """Return at most `limit` tokens, of which the last is `</s>`."""
        ids = self._tokenizer.encode(f" {text}" if leading_space else text, add_special_tokens=False).ids
        return [*ids[: limit - 1], EOS]

    def text(self, ids: list[int]) -> str:
        return " ".join(self._tokenizer.decode(ids).split())
