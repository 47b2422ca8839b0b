"""Small decoders and random inputs."""

import torch

from models.context import BOS, EOS, PAD, Context, FeatureBatch
from models.decoder import DecoderConfig
from pipeline.writers.loading import empty_decoder

VOCABULARY = 60
SOURCES = {"image": 12, "text": 16, "entities": 6}
VARIANTS = {
    "paper": {"kind": "paper"},
    "unguided": {"kind": "paper", "guided": False},
    "pointer": {"kind": "paper", "copy_pointer": True, "mark_kinds": 9, "per_active_component": True},
    "bart": {"kind": "bart", "copy_pointer": True, "mark_kinds": 9},
}


def make_decoder(variant, *, disturbed=True, **changes):
    """With every weight `disturbed`, the parts that start at zero take part too."""
    torch.manual_seed(0)
    sizes = {"vocabulary": VOCABULARY, "sources": SOURCES, "width": 16, "heads": 2, "dropout": 0.0}
    extra = {"layers": 2, "feed_forward": 32, "positions": 128}
    config = DecoderConfig(**{**sizes, "extra": extra, **VARIANTS[variant], **changes})
    decoder = empty_decoder(config).eval()
    with torch.no_grad():
        for parameter in decoder.parameters() if disturbed else ():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return decoder


def make_context(lengths=(9, 5, 7), entities=(3, 0, 1), cells=(4, 4, 0)):
    """By default the second photo's article has no entity, and the third record no photo."""
    torch.manual_seed(1)
    sources = {}
    for counts, (name, width) in zip((cells, lengths, entities), SOURCES.items(), strict=True):
        mask = torch.arange(max(1, *counts)) < torch.tensor(counts)[:, None]
        sources[name] = FeatureBatch(torch.randn(*mask.shape, width) * mask[..., None], mask)
    tokens = torch.randint(3, VOCABULARY, sources["text"].mask.shape).masked_fill(~sources["text"].mask, PAD)
    tokens[:, 0] = BOS
    return Context(sources, tokens=tokens, marks=torch.randint(0, 9, (*tokens.shape, 4)))


def make_captions(count=3, length=36):
    """Longer than the widest convolution."""
    torch.manual_seed(2)
    captions = torch.randint(3, VOCABULARY, (count, length))
    captions[:, -1] = EOS
    return captions
