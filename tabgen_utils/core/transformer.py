"""The pre-norm transformer block of every model here. It has no positional encoding."""

import torch.nn.functional as F
from torch import Tensor, nn


def mlp(d_in: int, d_hidden: int, d_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(d_in, d_hidden), nn.SiLU(), nn.Linear(d_hidden, d_out))


def attend(query: Tensor, key: Tensor, value: Tensor, present: Tensor | None, dropout: float) -> Tensor:
    """softmax(Q K' / sqrt(d)) V, on (rows, heads, k, d)."""
    bias = None if present is None else (~present[:, None, None]).to(query.dtype) * -1e9
    if query.is_cuda:
        return F.scaled_dot_product_attention(query, key, value, bias, dropout)
    # On a CPU, the fused kernel takes several times as long in bf16 as these products.
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    return F.dropout((scores if bias is None else scores + bias).softmax(-1), dropout) @ value


class Block(nn.Module):
    """Self-attention, then a ReGLU feed-forward network, each behind a layer norm."""

    def __init__(
        self, d: int, n_heads: int, d_feed: int, attention_dropout: float = 0.0, feed_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.n_heads, self.attention_dropout = n_heads, attention_dropout
        self.attention_norm, self.feed_norm = nn.LayerNorm(d), nn.LayerNorm(d)
        self.query, self.key, self.value, self.mix = (nn.Linear(d, d) for _ in range(4))
        self.gate, self.up, self.down = nn.Linear(d, d_feed), nn.Linear(d, d_feed), nn.Linear(d_feed, d)
        self.feed_dropout = nn.Dropout(feed_dropout)

    def forward(self, tokens: Tensor, present: Tensor | None = None, n_last: int = 0) -> Tensor:
        """Map tokens (rows, k, d) to new ones. No token reads those where `present` (rows, k) is false.

        With `n_last`, only that many tokens at the end are updated and returned.
        """
        normed = self.attention_norm(tokens)
        parts = self.query(normed[:, -n_last:]), self.key(normed), self.value(normed)
        query, key, value = (part.unflatten(2, (self.n_heads, -1)).transpose(1, 2) for part in parts)
        read = attend(query, key, value, present, self.attention_dropout * self.training)
        tokens = tokens[:, -n_last:] + self.mix(read.transpose(1, 2).flatten(2))
        normed = self.feed_norm(tokens)
        return tokens + self.down(self.feed_dropout(self.gate(normed).relu() * self.up(normed)))


class Encoder(nn.Module):
    """A stack of blocks and a final layer norm."""

    def __init__(
        self, n_blocks: int, d: int, n_heads: int, d_feed: int, attention_dropout: float = 0, feed_dropout: float = 0
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(d, n_heads, d_feed, attention_dropout, feed_dropout) for _ in range(n_blocks))
        self.norm = nn.LayerNorm(d)

    def forward(self, tokens: Tensor, present: Tensor | None = None, n_last: int = 0) -> Tensor:
        if present is not None and present.all():
            present = None
        for block in self.blocks:
            tokens = block(tokens, present, n_last if block is self.blocks[-1] else 0)
        return self.norm(tokens)
