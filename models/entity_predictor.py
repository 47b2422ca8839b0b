"""The neural entity predictor (section 4.3.1, equation 3)."""

import torch
from torch import Tensor, nn


class EntityPredictor(nn.Module):
    """A text's vector is a linear layer over its mean word vector. Untrained, the layer is the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, means: Tensor) -> Tensor:
        return nn.functional.linear(means, self.weight, self.bias)

    def scores(self, means: Tensor, positives: Tensor, owners: Tensor, negatives: Tensor, real: Tensor) -> Tensor:
        """[P, 1 + K]: for each true entity its own score, then those of its text's negatives.

        means [T, width]; positives [P, width], of the texts `owners` [P]; negatives [T, K, width], of which only
        those marked `real` [T, K] count.
        """
        texts = self(means)
        true = (positives * texts[owners]).sum(-1, keepdim=True)
        false = torch.einsum("tkw,tw->tk", negatives, texts).masked_fill(~real, -torch.inf)
        return torch.cat([true, false[owners]], dim=1)


def ranking_loss(scores: Tensor) -> Tensor:
    """The mean of -log P(e | t), with the softmax over the true entity and its negatives."""
    return -scores.log_softmax(dim=1)[:, 0].mean()


def ranked_first(scores: Tensor) -> Tensor:
    """Whether each true entity outranks all its negatives. A tie is a miss."""
    return (scores[:, :1] > scores[:, 1:]).all(dim=1)
