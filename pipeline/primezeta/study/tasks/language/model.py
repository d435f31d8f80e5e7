"""The transformer. Each part has a seed of its own, so that conditions share whatever they can."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from primezeta.nn import ZetaPositionalEncoding
from primezeta.study.tasks.language.settings import GAUSSIAN, LanguageSettings

_PARTS = ("body", "projection", "embedding", "head", "positions", "batches", "negatives", "dropout")


def seed_of(part: str, seed: int) -> int:
    return int(np.random.SeedSequence([seed, _PARTS.index(part)]).generate_state(1)[0])


class Rotary(nn.Module):
    """Rotary positions with the usual base of 10,000, for [..., positions, head width]."""

    cos: Tensor
    sin: Tensor

    def __init__(self, head_width: int, context: int) -> None:
        super().__init__()
        rates = 10_000 ** (-torch.arange(0, head_width, 2) / head_width)
        angles = torch.outer(torch.arange(context), rates)
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], -1), persistent=False)
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], -1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.cos + x.roll(x.shape[-1] // 2, -1) * self.sin


class LearnedPositions(nn.Module):
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(0.02 * torch.randn(context, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.offsets


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.attention_in = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width, bias=False),
            nn.ReLU(),
            nn.Linear(4 * width, width, bias=False),
        )

    def forward(self, x: Tensor, rotate: nn.Module) -> Tensor:
        projected = self.attention_in(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        # On a CPU, attention's backward pass is six times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            mixed = functional.scaled_dot_product_attention(
                rotate(query.to(x)), rotate(key.to(x)), value.to(x), is_causal=True
            )
        x = x + self.attention_out(mixed.transpose(1, 2).flatten(2))
        out: Tensor = x + self.feed_forward(x)
        return out


class Transformer(nn.Module):
    """The default body: pre-norm and causal."""

    def __init__(self, settings: LanguageSettings, seed: int) -> None:
        super().__init__()
        width = settings.width
        self.blocks = nn.ModuleList(Block(width, settings.heads) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        if settings.tied_head:
            # Keeps the first logits near unit size, whatever the table's scale.
            nn.init.constant_(self.norm.weight, min(1.0, 1 / (settings.scale * width**0.5)))
        torch.manual_seed(seed_of("positions", seed))
        self.add_positions, self.rotate = _position_layers(settings)

    def forward(self, inputs_embeds: Tensor, use_cache: bool) -> tuple[Tensor]:
        """Called as the body of a transformers model is."""
        x = self.add_positions(inputs_embeds)
        for block in self.blocks:
            x = block(x, self.rotate)
        return (self.norm(x),)


class LanguageModel(nn.Module):
    """A table, a body and a head. Its logits are `model(tokens) @ head.T + bias`.

    The table has Gaussian rows, or room for those that the run will install. `given` is a model
    of transformers whose parts replace the default ones.
    """

    def __init__(
        self, settings: LanguageSettings, seed: int, counts: Tensor, columns: int, given: Any = None
    ) -> None:
        super().__init__()
        if given is None:
            torch.manual_seed(seed_of("body", seed))
            self.body, self.embedding = Transformer(settings, seed), nn.Embedding(1, settings.width)
            torch.manual_seed(seed_of("head", seed))
            head = nn.Parameter(0.02 * torch.randn(settings.vocabulary, settings.width))
            # Starting from the unigram distribution leaves the short budget for what context adds.
            bias = nn.Parameter(((counts + 1) / (counts + 1).sum()).log())
        else:
            # Its own embedding layer is kept, since some multiply the rows by a constant.
            self.body, self.embedding = given.base_model, given.get_input_embeddings()
            head, bias = given.get_output_embeddings().weight, given.get_output_embeddings().bias
        self.untied_head = None if settings.tied_head else head
        self.bias = nn.Buffer(torch.zeros(settings.vocabulary)) if bias is None else bias
        self.log_gain = nn.Parameter(torch.zeros(len(head), 1)) if settings.token_gain else None

        torch.manual_seed(seed_of("projection", seed))
        is_projected = settings.projection or columns != head.shape[1]
        self.project = nn.Linear(columns, head.shape[1], bias=False) if is_projected else None

        torch.manual_seed(seed_of("embedding", seed))
        rows = torch.empty(settings.vocabulary, columns)
        if settings.table == GAUSSIAN:
            rows.normal_(std=settings.scale)
        self.embedding.weight = nn.Parameter(rows, requires_grad=not settings.freeze)
        self.embedding.num_embeddings, self.embedding.embedding_dim = rows.shape
        torch.manual_seed(seed_of("dropout", seed))

    @property
    def head(self) -> Tensor:
        rows = self.embedding.weight if self.untied_head is None else self.untied_head
        return rows if self.log_gain is None else rows * self.log_gain.exp()

    def forward(self, tokens: Tensor) -> Tensor:
        """Token ids [batch, context] to features [batch × context, the head's width]."""
        rows = self.embedding(tokens)
        x = self.project(rows).to(rows) if self.project else rows
        features: Tensor = self.body(inputs_embeds=x, use_cache=False)[0].flatten(0, 1)
        if self.project and self.untied_head is None:
            # The same logits as from projecting every row of the table, for less work.
            return features @ self.project.weight
        return features


def _position_layers(settings: LanguageSettings) -> tuple[nn.Module, nn.Module]:
    """What is applied to the embeddings, and what to the queries and keys."""
    width, head_width = settings.width, settings.width // settings.heads
    match settings.positions:
        case "rotary":
            return nn.Identity(), Rotary(head_width, settings.context)
        case "learned":
            return LearnedPositions(width, settings.context), nn.Identity()
        case "zeta_rotary":
            return nn.Identity(), ZetaPositionalEncoding(head_width, "rotary")
        case "zeta_additive":
            return ZetaPositionalEncoding(width, "additive"), nn.Identity()
        case "even_rotary":
            zeros = ZetaPositionalEncoding(head_width).ordinates
            even = np.linspace(zeros[0], zeros[-1], len(zeros)).tolist()
            return nn.Identity(), ZetaPositionalEncoding(head_width, "rotary", ordinates=even)
        case "sinusoidal":
            rates = [10_000 ** (-k / width) for k in range(0, width, 2)]
            return ZetaPositionalEncoding(width, spacing="linear", ordinates=rates), nn.Identity()
        case "none":
            return nn.Identity(), nn.Identity()
