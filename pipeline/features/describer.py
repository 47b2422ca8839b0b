"""Asks a vision-language model what is happening in photos.

The model never sees the story, which it would copy or garble. It is also kept from writing names, numbers and
lettering, which a small model mostly invents: capitals, digits and quotation marks are not in its vocabulary here.
"""

import copy
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from pipeline.features.descriptions import Description
from pipeline.runtime.hardware import Hardware
from pipeline.settings.weights import WEIGHTS_FILE, load_pretrained, model_files, weights_digest
from warehouse.errors import JoganicError
from warehouse.hashing import digest

MODEL_FILES = (
    "config.json",
    "chat_template.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    WEIGHTS_FILE,
)


class Question(NamedTuple):
    text: str
    opening: str  # These first words of the answer are given to the model.
    fewest_tokens: int  # The model must add this many before a full stop.


QUESTIONS = (
    Question("Describe this photo in one short sentence.", "A", 4),
    Question("What is the main person in this photo doing? Answer in one sentence.", "The person is", 1),
)
_MOST_TOKENS = 28
# The model's mistakes are mostly in the last phrases of a long sentence, so it is nudged to stop early.
_FULL_STOP_BONUS = 2.0
# A token must be a lower-case word or a piece of one: " podium", "ing", "-". Commas are barred, since a sign's
# text often follows one.
_PLAIN_TOKEN = re.compile(r" ?[a-z]+|[.-]|'s")
# An answer ends at its full stop, or where lettering would follow: "a sign with the" or "a logo for".
_ENDING = re.compile(r"\.$| with the$|(?<=logo) for$")
_BARRED_WORDS = """
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
    nineteen twenty thirty forty fifty sixty seventy eighty ninety dozen hundred thousand
    that which says saying stating reads reading word words letter letters phrase text title written labeled titled
    name named called message caption heading headline slogan initials inscription
    """


@dataclass(frozen=True)
class Describer:
    model_name: str
    hardware: Hardware
    chunk_size = 16

    @cached_property
    def files(self) -> list[Path]:
        return model_files(self.model_name, MODEL_FILES, "--vision-model")

    def identity(self) -> str:
        return digest([weights_digest(path) for path in self.files])

    @property
    def runs_on(self) -> str:
        return self.hardware.describe()

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoProcessor

        processor = AutoProcessor.from_pretrained(self.files[0].parent)
        if hasattr(processor.image_processor, "do_image_splitting"):
            # One tile is enough for a caption. The default would enlarge each photo and read it as 17 tiles.
            processor.image_processor.do_image_splitting = False
            processor.image_processor.size = processor.image_processor.max_image_size
        return processor

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForImageTextToText

        folder = self.files[0].parent
        try:
            model = load_pretrained(AutoModelForImageTextToText, folder, "--vision-model", self.hardware.dtype)
        except ValueError:
            raise JoganicError(f"--vision-model {self.model_name} is no image-to-text model of transformers.") from None
        return model.to(self.hardware.device).eval()

    @cached_property
    def token_bias(self) -> Tensor:
        """Return what is added to each token's logit: minus infinity if it is barred."""
        tokenizer = self.processor.tokenizer
        barred = set(_BARRED_WORDS.split())
        bias = torch.full((self.model.config.get_text_config().vocab_size,), -torch.inf)
        for token, text in enumerate(tokenizer.batch_decode([[token] for token in range(len(tokenizer))])):
            if _PLAIN_TOKEN.fullmatch(text) and text.strip() not in barred:
                bias[token] = 0
        bias[self._full_stop] = _FULL_STOP_BONUS
        return bias.to(self.hardware.device)

    @property
    def _full_stop(self) -> int:
        return int(self.processor.tokenizer.convert_tokens_to_ids("."))

    def prompt(self, question: Question) -> str:
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question.text}]}
        return f"{self.processor.apply_chat_template([message], add_generation_prompt=True)} {question.opening}"

    @cached_property
    def _prompt_ids(self) -> tuple[int, list[Tensor]]:
        """Return the length of the prompts' shared start, which holds the photo, and each prompt's remaining tokens."""
        blank = Image.new("RGB", (64, 64))
        prompts = [self.processor(text=self.prompt(question), images=[blank]).input_ids[0] for question in QUESTIONS]
        shared = next(index for index, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)
        return shared, [torch.tensor(prompt[shared:], device=self.hardware.device) for prompt in prompts]

    def _read_photos(self, jpegs: Sequence[bytes]) -> Any:
        """Return the model's attention cache after it has read the photos, from which each question goes on."""
        photos = [[Image.open(io.BytesIO(jpeg)).convert("RGB")] for jpeg in jpegs]
        inputs = self.processor(text=[self.prompt(QUESTIONS[0])] * len(photos), images=photos, return_tensors="pt")
        inputs = inputs.to(self.hardware.device, self.hardware.dtype)
        shared, _ = self._prompt_ids
        inputs["input_ids"] = inputs["input_ids"][:, :shared]
        del inputs["attention_mask"]  # It covers the uncut prompt, and nothing is padded.
        return self.model(**inputs, use_cache=True, logits_to_keep=1).past_key_values

    def _answer(self, question: Question, prompt: Tensor, cache: Any, photos: int) -> list[str]:
        """Write each photo's answer greedily. A finished answer leaves the batch, and one that never ends is ""."""
        answers = [""] * photos
        written: dict[int, list[int]] = {photo: [] for photo in range(photos)}
        tokens = prompt.expand(photos, -1)
        for step in range(_MOST_TOKENS):
            logits = self.model(input_ids=tokens, past_key_values=cache, logits_to_keep=1).logits[:, -1]
            logits = logits + self.token_bias
            if step < question.fewest_tokens:
                logits[:, self._full_stop] = -torch.inf
            chosen = logits.argmax(-1)
            unfinished = []
            for row, (photo, token) in enumerate(zip(list(written), chosen.tolist(), strict=True)):
                written[photo].append(token)
                text = self.processor.tokenizer.decode(written[photo])
                if ending := _ENDING.search(text):
                    answers[photo] = f"{question.opening}{text[: ending.start()]}."
                    del written[photo]
                else:
                    unfinished.append(row)
            if not unfinished:
                break
            if len(unfinished) < len(chosen):
                cache.batch_select_indices(chosen.new_tensor(unfinished))
            tokens = chosen[unfinished, None]
        return answers

    @torch.inference_mode()
    def __call__(self, jpegs: Sequence[bytes]) -> list[bytes]:
        """Return a packed `Description` for each photo."""
        cache = self._read_photos(jpegs)
        _, prompts = self._prompt_ids
        answers = [
            self._answer(question, prompt, copy.deepcopy(cache), len(jpegs))
            for question, prompt in zip(QUESTIONS, prompts, strict=True)
        ]
        return [Description(*of_photo).pack() for of_photo in zip(*answers, strict=True)]
