"""The baseline: the paper as a competent researcher would write it.

Stock transformers, torchvision and `nn.MultiheadAttention`, on padded batches, with the encoders run for each photo.
The decoder gets our precision. Everything takes its weights from our models, so that the outputs can be compared.
"""

import io
import math

import torch
import torchvision
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from models.context import BOS, COMPONENT_COUNT, EOS, PAD
from models.mstr import span_starts
from models.paper_decoder import sinusoids

BATCH = 16
_TRANSFORM = torchvision.models.ResNet152_Weights.IMAGENET1K_V1.transforms()


@torch.no_grad()
def encode_articles(model, tokenizer, texts, limit):
    """Vectors [B, tokens, width] and their mask. All the spans of a batch go through the model together."""
    articles = [tokenizer.encode(text, add_special_tokens=False).ids[: limit - 2] for text in texts]
    spans = [(row, start) for row, ids in enumerate(articles) for start in span_starts(len(ids), 510)]
    ids = [torch.tensor([BOS, *articles[row][start : start + 510], EOS]) for row, start in spans]
    padded = pad_sequence(ids, batch_first=True, padding_value=PAD).to(model.device)
    encoded = model(input_ids=padded, attention_mask=(padded != PAD).long()).last_hidden_state
    sums = encoded.new_zeros(len(texts), max(map(len, articles)) + 2, encoded.shape[-1])
    counts = encoded.new_zeros(*sums.shape[:2], 1)
    for (row, start), span, vectors in zip(spans, ids, encoded, strict=True):
        first, last = int(start > 0), len(span) - (start + len(span) < len(articles[row]) + 2)
        sums[row, start + first : start + last] += vectors[first:last]
        counts[row, start + first : start + last] += 1
    return sums / counts.clamp_min(1), counts[..., 0] > 0


@torch.no_grad()
def encode_photos(resnet, jpegs):
    pixels = torch.stack([_TRANSFORM(Image.open(io.BytesIO(jpeg)).convert("RGB")) for jpeg in jpegs])
    return resnet(pixels.to(next(resnet.parameters()).device)).flatten(2).mT


class PlainBertAdam(torch.optim.Optimizer):
    def __init__(self, parameters, lr, betas=(0.9, 0.98), eps=1e-6, weight_decay=1e-5, clip=0.1):
        super().__init__(parameters, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "clip": clip})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            first, second = group["betas"]
            for parameter in (each for each in group["params"] if each.grad is not None):
                state = self.state[parameter]
                if not state:
                    state.update(mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
                nn.utils.clip_grad_norm_(parameter, group["clip"])
                state["mean"].lerp_(parameter.grad, 1 - first)
                state["square"].mul_(second).addcmul_(parameter.grad, parameter.grad, value=1 - second)
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.addcdiv_(state["mean"], state["square"].sqrt().add_(group["eps"]), value=-group["lr"])


def _stock_attention(ours):
    inner, width = ours.k_proj.weight.shape
    slots = {"add_bias_kv": True, "add_zero_attn": True}
    stock = nn.MultiheadAttention(inner, ours.heads, ours.dropout, kdim=width, vdim=width, batch_first=True, **slots)
    projections = ours.q_proj, ours.k_proj, ours.v_proj
    weights = {f"{name}_proj_weight": each.weight for name, each in zip("qkv", projections, strict=True)}
    stock.load_state_dict(
        ({"in_proj_weight": torch.cat(list(weights.values()))} if width == inner else weights)
        | {"in_proj_bias": torch.cat([each.bias for each in projections])}
        | {"bias_k": ours.spare[0][None, None], "bias_v": ours.spare[1][None, None]}
        | {f"out_proj.{name}": value for name, value in ours.out_proj.state_dict().items()}
    )
    return stock


def _attend_with_cache(attention, x, source, mask, cache):
    """`nn.MultiheadAttention` has no cache, so this uses its weights to project the source only once."""

    def heads(tensor):
        return tensor.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    separate = attention.q_proj_weight, attention.k_proj_weight, attention.v_proj_weight
    weights = separate if attention.in_proj_weight is None else attention.in_proj_weight.chunk(3)
    biases = attention.in_proj_bias.chunk(3)
    if attention not in cache:
        cache[attention] = [
            heads(
                torch.cat([F.linear(source, weight, bias), F.pad(spare, (0, 0, 0, 1)).expand(len(x), -1, -1)], 1)
            ).contiguous()
            for weight, bias, spare in zip(weights[1:], biases[1:], (attention.bias_k, attention.bias_v), strict=True)
        ]
    queries, visible = heads(F.linear(x, weights[0], biases[0])), F.pad(mask, (0, 2), value=True)[:, None, None]
    return attention.out_proj(
        F.scaled_dot_product_attention(queries, *cache[attention], visible).transpose(1, 2).flatten(2)
    )


class StockDecoder(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.parts = type(ours)(ours.config)
        self.parts.load_state_dict(ours.state_dict())
        for block in (*self.parts.shared, *self.parts.last):
            block.attentions = nn.ModuleDict({name: _stock_attention(each) for name, each in block.attentions.items()})
        self.to(next(ours.parameters()).device)

    def _convolve(self, layer, x, cache):
        """As fairseq's: a band matrix in training, and a buffer of the last inputs in generation."""
        taps = layer.taps(x).unflatten(-1, (layer.heads, layer.kernel)).softmax(-1)
        taps = F.dropout(taps, layer.dropout, self.training).transpose(1, 2)
        if cache is None:
            length = x.shape[1]
            band = F.pad(taps, (0, length)).flatten(2)[..., :-length].unflatten(2, (length, -1))[..., -length:]
        else:
            x = cache[layer] = torch.cat([cache.get(layer, x[:, :0]), x], 1)[:, -layer.kernel :]
            band = taps[..., -x.shape[1] :]
        return (band @ x.unflatten(-1, (layer.heads, -1)).transpose(1, 2)).transpose(1, 2).flatten(2)

    def _block(self, block, x, context, cache):
        convolved = self._convolve(block.convolution, F.glu(block.gated(block.dropout(x))), cache)
        x = block.convolution_norm(x + block.dropout(block.convolved(convolved)))
        views = []
        for name, attention in block.attentions.items():
            source, mask = context.sources[name]
            if cache is None:
                attended, _ = attention(x, source, source, ~mask, need_weights=False)
            else:
                attended = _attend_with_cache(attention, x, source, mask, cache)
            views.append(block.attention_norms[name](x + block.dropout(attended)))
        x = block.merge(torch.cat(views, -1))
        return block.final_norm(x + block.dropout(block.contract(F.relu(block.expand(x)))))

    def _hidden(self, tokens, context, alpha, cache=None, position=0):
        parts = self.parts
        x = parts.vocabulary.embed(tokens) + sinusoids(2 + position, tokens.shape[1], parts.config.width, tokens.device)
        x = parts.dropout(x)
        for block in parts.shared:
            x = self._block(block, x, context, cache)
        outputs = torch.stack([self._block(block, x, context, cache) for block in parts.last], 1)
        return (outputs * alpha[..., None, None]).sum(1) / COMPONENT_COUNT

    def log_likelihoods(self, captions, context, alpha):
        hidden, real = self._hidden(F.pad(captions[:, :-1], (1, 0), value=BOS), context, alpha), captions != PAD
        likelihoods = self.parts.vocabulary.log_probs_of(hidden[real], captions[real])
        return likelihoods.new_zeros(captions.shape).masked_scatter(real, likelihoods)

    def losses(self, captions, context, templates):
        """Bits a token, and the component head's loss."""
        logits = self.parts.head(context)
        bits = -self.log_likelihoods(captions, context, logits.sigmoid()).sum() / (captions != PAD).sum() / math.log(2)
        return bits, F.binary_cross_entropy_with_logits(logits, templates)

    @torch.no_grad()
    def greedy(self, context, alpha, lengths):
        """The batch goes on until its last caption ends. Each is made to end after its number of tokens."""
        written, cache = torch.full((len(alpha), 1), BOS, device=alpha.device), {}
        with nn.utils.parametrize.cached():
            for position in range(int(lengths.max()) + 1):
                hidden = self._hidden(written[:, -1:], context, alpha, cache, position)
                probabilities = self.parts.vocabulary.probs(hidden[:, 0])
                probabilities[:, [BOS, PAD, EOS]] = 0
                written = torch.cat([written, probabilities.argmax(-1, keepdim=True)], 1)
        return [row[1 : 1 + length] for row, length in zip(written.tolist(), lengths.tolist(), strict=True)]
