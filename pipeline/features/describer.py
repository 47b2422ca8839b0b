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
from torch import Tensor, nn

from pipeline.features.descriptions import Description
from pipeline.features.image_encoders import PROBE_PHOTOS
from pipeline.runtime.engine import IMAGE_PROBE_COSINE, Applied, Engine, Probe, best_engine, may_use_openvino
from pipeline.runtime.hardware import Hardware
from pipeline.settings.drafting import VISION_MODEL
from pipeline.settings.weights import WEIGHTS_FILE, load_pretrained, model_config, model_files, weights_digest
from warehouse.errors import JoganicError
from warehouse.hashing import digest

_ARCHITECTURES = ("idefics3", "smolvlm")  # transformers' two names for SmolVLM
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
# An answer ends at its full stop, or where lettering often follows: "a sign with the" or "a logo for".
_ENDING = re.compile(r"\.$| with the$|(?<=logo) for$")
# These are numbers, and words that lead to lettering, as in "a sign that says".
_BARRED_WORDS = """
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
    nineteen twenty thirty forty fifty sixty seventy eighty ninety dozen hundred thousand
    that which says saying stating reads reading word words letter letters phrase text title written labeled titled
    name named called message caption heading headline slogan initials inscription
    """


def _photo_tokens(layers: nn.ModuleList, patches: Tensor) -> Tensor:
    """Return the vectors [photos, 64, width] that stand for photos in the language model's prompt."""
    encoder, norm, connector = layers
    hidden = encoder(inputs_embeds=patches.to(next(norm.parameters()).dtype)).last_hidden_state
    return connector(norm(hidden))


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
        return self._vision_engine.name

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoProcessor

        processor = AutoProcessor.from_pretrained(self.files[0].parent)
        # One tile is enough for a caption. The default would enlarge each photo and read it as 17 tiles.
        processor.image_processor.do_image_splitting = False
        processor.image_processor.size = processor.image_processor.max_image_size
        return processor

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForImageTextToText

        if model_config(self.model_name, "--vision-model").get("model_type") not in _ARCHITECTURES:
            raise JoganicError(f"--vision-model {self.model_name} is no SmolVLM. Give one such as {VISION_MODEL}.")
        model = load_pretrained(
            AutoModelForImageTextToText, self.files[0].parent, "--vision-model", self.hardware.dtype
        )
        return model.to(self.hardware.device).eval().requires_grad_(False)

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
    def _prompt_ids(self) -> tuple[Tensor, list[Tensor]]:
        """Return the prompts' shared start, which holds the photo, and the rest of each prompt."""
        blank = Image.new("RGB", (64, 64))
        prompts = [self.processor(text=self.prompt(question), images=[blank]).input_ids[0] for question in QUESTIONS]
        shared = next(index for index, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)
        tensors = [torch.tensor(prompt, device=self.hardware.device) for prompt in prompts]
        return tensors[0][:shared], [prompt[shared:] for prompt in tensors]

    def _patches(self, jpeg: bytes) -> Tensor:
        """Return the float32 input [1, patches, width] of the model's vision layers."""
        photo = Image.open(io.BytesIO(jpeg)).convert("RGB")
        (pixels,) = self.processor.image_processor([[photo]], return_tensors="pt").pixel_values
        pixels = pixels.to(self.hardware.device, self.hardware.dtype)
        embeddings = self.model.model.vision_model.embeddings
        side = embeddings.num_patches_per_side
        return embeddings(pixels, pixels.new_ones(1, side, side, dtype=torch.bool)).float()

    @cached_property
    def _vision_engine(self) -> Engine:
        """The vision layers are most of the work, so they get an engine as every image encoder does."""
        vision = self.model.model.vision_model
        layers = nn.ModuleList([vision.encoder, vision.post_layernorm, self.model.model.connector])
        if may_use_openvino(self.hardware):
            layers = copy.deepcopy(layers).float()

        def probe() -> Probe:
            patches = [self._patches(path.read_bytes()) for path in PROBE_PHOTOS]
            return Probe(patches, IMAGE_PROBE_COSINE, spares_first_layers=True)

        return best_engine(Applied(layers, _photo_tokens), probe, self.hardware)

    def _read_photos(self, jpegs: Sequence[bytes]) -> Any:
        """Return the model's attention cache after it has read the photos, from which each question goes on."""
        photo_tokens = torch.cat(self._vision_engine.map(jpegs, self._patches))
        shared, _ = self._prompt_ids
        prompts = shared.expand(len(jpegs), -1)
        return self.model.model(input_ids=prompts, image_hidden_states=photo_tokens, use_cache=True).past_key_values

    def _answer(self, question: Question, prompt: Tensor, cache: Any, photos: int) -> list[str]:
        """Write each photo's answer greedily. A finished answer leaves the batch, and one that never ends is ""."""
        answers = [""] * photos
        written: dict[int, list[int]] = {photo: [] for photo in range(photos)}
        tokens = prompt.expand(photos, -1)
        for step in range(_MOST_TOKENS):
            # The model's own `logits_to_keep` makes torch copy the output layer once for each photo.
            hidden = self.model.model(input_ids=tokens, past_key_values=cache).last_hidden_state
            logits = self.model.lm_head(hidden[:, -1]) + self.token_bias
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

    @torch.no_grad()
    def __call__(self, jpegs: Sequence[bytes]) -> list[bytes]:
        """Return a packed `Description` for each photo."""
        cache = self._read_photos(jpegs)
        _, prompts = self._prompt_ids
        answers = [
            self._answer(question, prompt, copy.deepcopy(cache), len(jpegs))
            for question, prompt in zip(QUESTIONS, prompts, strict=True)
        ]
        return [Description(*of_photo).pack() for of_photo in zip(*answers, strict=True)]
