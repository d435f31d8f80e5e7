"""An output layer that reads a frozen or projected table, and keeps no matrix of its own."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding, linear, pad

from primezeta._util.chunks import row_chunks
from primezeta.errors import InputError
from primezeta.nn._record import Tracked
from primezeta.torch.modules import FrozenCodebookEmbedding, ResetsAfterMeta

_VALUES_AT_ONCE = 2**18


class TiedHead(Tracked, ResetsAfterMeta):
    """Scores every token against its row of `table`, the model's input embedding.

    For a hidden state h, a token's logit is `exp(log_gain) · (h · row) + bias`, plus
    `token_bias · (h · token_bias_direction)`. Most heads have no `bias` and nowhere to store one;
    that last term does the same job, and folds into a plain weight. The padding token, whose row
    in the table is zero, also gets `h · padding_row`.

    >>> head = TiedHead(ProjectedCodebookEmbedding(book, 512))
    >>> head(torch.randn(2, 512)).shape  # [2, V]
    """

    tied_to: FrozenCodebookEmbedding

    def __init__(self, table: FrozenCodebookEmbedding, bias: nn.Parameter | None = None) -> None:
        super().__init__()
        *_, like = table.stored().values()
        if not like.is_floating_point():
            raise InputError("a tied head needs a floating-point type")
        vars(self)["tied_to"] = table  # As a child, it would be saved twice.
        self.out_features, self.in_features = table.num_embeddings, table.embedding_dim
        self.log_gain = nn.Parameter(like.new_empty(self.out_features))
        self.token_bias = nn.Parameter(like.new_empty(self.out_features))
        self.token_bias_direction = nn.Parameter(like.new_empty(self.in_features))
        self.padding_row = nn.Parameter(like.new_empty(self.in_features))
        self.bias = bias
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start with the logits of an ordinary tied head."""
        for weight in (self.log_gain, self.token_bias, self.padding_row):
            nn.init.zeros_(weight)
        nn.init.normal_(self.token_bias_direction, std=self.in_features**-0.5)

    def _settings(self) -> dict[str, Any]:
        return {}

    def _extras(self) -> tuple[Tensor, Tensor]:
        """Two factors, [V, 2] and [2, width], of what the head adds to the table's rows."""
        is_padding = torch.zeros_like(self.token_bias)
        if (row := self.tied_to.padding_idx) is not None:
            is_padding[row] = 1
        columns = torch.stack([self.token_bias, is_padding], dim=1)
        return columns, torch.stack([self.token_bias_direction, self.padding_row])

    def forward(self, input: Tensor) -> Tensor:
        hidden = input.reshape(-1, input.shape[-1])
        columns, directions = self._extras()
        readings = linear(hidden, directions)
        if self.bias is not None:
            columns = torch.column_stack([columns, self.bias])
            readings = pad(readings, (0, 1), value=1)
        if (projection := getattr(self.tied_to, "projection", None)) is not None:
            hidden = hidden @ projection.weight.to(hidden.device)
        table = (tensor.to(hidden.device) for tensor in self.tied_to.stored().values())
        # Under autocast, `readings` has the type that a linear layer would give.
        logits: Tensor = _Logits.apply(  # type: ignore[no-untyped-call]
            hidden.to(readings), self.log_gain, readings, columns.to(readings), *table
        )
        return logits.view(*input.shape[:-1], self.out_features)

    @property
    def weight(self) -> Tensor:
        """The weight, [V, width], of a linear layer with the same output; computed at each use."""
        rows = self.tied_to.weight.to(self.log_gain) * self.log_gain.exp()[:, None]
        return rows.addmm_(*self._extras())

    @torch.no_grad()
    def fold(self) -> nn.Linear:
        """A plain `nn.Linear` with the same output."""
        dense = nn.Linear(self.in_features, self.out_features, bias=False, device="meta")
        dense.weight, dense.bias = nn.Parameter(self.weight), self.bias  # type: ignore[assignment]
        return dense


class _Logits(torch.autograd.Function):
    """`hidden @ (gain · table).T + readings @ columns.T`, decoding a few rows at a time.

    The gain's gradient is read off the logits, so a step takes two large products, not three.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        log_gain: Tensor,
        readings: Tensor,
        columns: Tensor,
        *table: Tensor,
    ) -> Tensor:
        logits = readings @ columns.T
        for tokens, rows in _decoded(log_gain, *table):
            logits[:, tokens].addmm_(hidden, rows.to(hidden).T)
        ctx.save_for_backward(logits, log_gain, readings, columns, *table)
        ctx.hidden_shape = hidden.shape
        return logits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        logits, log_gain, readings, columns, *table = ctx.saved_tensors
        wide = torch.promote_types(grad.dtype, torch.float32)
        by_hidden = grad.new_zeros(ctx.hidden_shape, dtype=wide)
        for tokens, rows in _decoded(log_gain, *table):
            by_hidden += grad[:, tokens] @ rows.to(grad)
        # The sum of grad · logits over the batch, without a product as large as the logits.
        sums = grad.new_zeros(min(len(grad), 32), grad.shape[1], dtype=wide)
        for start in range(0, len(grad), 32):
            part = slice(start, start + 32)
            sums[: len(grad) - start].addcmul_(grad[part], logits[part])
        by_readings, by_columns = linear(grad, columns.T.contiguous()), (readings.T @ grad).T
        by_gain = sums.sum(0) - (by_columns.to(wide) * columns).sum(1)
        return by_hidden, by_gain, by_readings, by_columns, None, None


def _decoded(log_gain: Tensor, codes: Tensor, values: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """The table's rows, each times its gain, in runs of tokens."""
    gain = log_gain.exp()[:, None]
    for tokens in row_chunks(len(codes), codes.shape[1] * values.shape[1], _VALUES_AT_ONCE):
        if codes.dtype == torch.int8:  # Multiplying by the value of 1 is quicker than looking up.
            yield tokens, codes[tokens] * (values[128 + 1] * gain[tokens])
        else:
            yield tokens, embedding(codes[tokens].int(), values).flatten(1) * gain[tokens]
