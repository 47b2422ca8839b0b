"""Text to byte-pair tokens and back."""

from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from models.context import EOS


class ArticleTokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    lines: list[int]


class TextTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "</s>" in an article is only text

    def __reduce__(self) -> tuple[type["TextTokenizer"], tuple[Tokenizer]]:
        return TextTokenizer, (self._tokenizer,)  # a pickled tokeniser forgets `encode_special_tokens`

    @classmethod
    def load(cls, path: Path) -> "TextTokenizer":
        return cls(Tokenizer.from_file(str(path)))

    @classmethod
    def of_bytes(cls) -> "TextTokenizer":
        """One token a byte, with RoBERTa's special ids: for random encoders, which download nothing."""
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
        """With `leading_space`, a word has the same tokens at the start of a line as inside one."""
        tokens, start = ArticleTokens([], [], []), 0
        for number, line in enumerate(text.split("\n")):
            # The line break belongs to the line before it.
            piece = " " * leading_space + text[start : start + len(line) + 1]
            encoding = self._tokenizer.encode(piece, add_special_tokens=False)
            shift = start - leading_space
            tokens.ids.extend(encoding.ids)
            tokens.offsets.extend((max(start, first + shift), last + shift) for first, last in encoding.offsets)
            tokens.lines.extend([number] * len(encoding.ids))
            start += len(line) + 1
        return tokens

    def caption(self, text: str, limit: int, *, leading_space: bool) -> list[int]:
        """At most `limit` tokens, the last being `</s>`."""
        ids = self._tokenizer.encode(" " * leading_space + text, add_special_tokens=False).ids
        return [*ids[: limit - 1], EOS]

    def text(self, ids: list[int]) -> str:
        return " ".join(self._tokenizer.decode(ids).split())
