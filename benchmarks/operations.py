"""The operations that a `paper` training step launches: `python -m benchmarks.operations`.

They are counted on a CPU, along the path that a GPU takes. The layers are narrow, which does not change the count.
Views and empty tensors launch nothing, and are left out.
"""

from collections import Counter
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from models.attention import CrossAttention
from models.context import EOS, PAD, Context, FeatureBatch
from models.decoder import DecoderConfig
from models.paper_decoder import PaperDecoder
from models.training import BertAdam, Objective

_SOURCES = {"image": 8, "text": 8, "entities": 8}


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        if not operation.is_view and "empty" not in name and name != "_unsafe_view":
            self.counts[name] += 1
        return operation(*args, **kwargs or {})


def operations_in_a_step():
    torch.manual_seed(0)
    decoder = PaperDecoder(DecoderConfig(kind="paper", vocabulary=90, sources=_SOURCES, width=16, heads=2))
    optimizer, captions = BertAdam(decoder.parameters(), 1e-4), torch.randint(3, 90, (4, 12))
    captions[0, 5], captions[0, 6:] = EOS, PAD
    sources = {name: FeatureBatch(torch.randn(4, 9, 8), torch.ones(4, 9, dtype=torch.bool)) for name in _SOURCES}
    context = Context(sources, torch.zeros(4, 9, dtype=torch.long), torch.zeros(4, 9, 4, dtype=torch.long))
    for _ in range(2):  # the first step also makes the optimiser's state
        with patch.object(CrossAttention, "folds", return_value=False), Counting() as network:
            losses = Objective(decoder, "predicted")(context, captions, torch.ones(4, 5))
            (losses.caption + losses.components).backward()
        with Counting() as update:
            optimizer.step()
            optimizer.zero_grad()
    both = network.counts + update.counts
    return {"all": both.total(), "optimiser": update.counts.total()}


if __name__ == "__main__":
    print(operations_in_a_step())
