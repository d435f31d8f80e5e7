"""Embeddings that a file stores in several tensors, none of which is a row for each token."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Entry
from primezeta.inputs.weights.embedding import Embedding
from primezeta.inputs.weights.names import Role, role_of

# A frozen table's codes, with the name and the shape of the list that they pick from.
_FROZEN = {"roots": ("root_vectors", (17, 8)), "table": ("table_values", (256, 1))}
# What quantizers, pruning and subsets of a vocabulary keep beside a matrix.
_MODIFIER = re.compile(
    r"(.*[._])?(scales?(_inv)?|scalers?|zeros|zero_points?|absmax|SCB|biases|mapping|weights)"
    r"|(token_|vocab_|id_)?(ids|index|indices|codes|(re)?map|lookup|perm(utation)?)"
)


def with_frozen_tables(entries: list[Entry]) -> list[Entry]:
    """Present the tensors of each frozen table as the one embedding that they stand for."""
    named, shown = {entry.name: entry for entry in entries}, {entry: entry for entry in entries}
    for entry in entries:
        last = entry.name.rpartition(".")[2]
        layer, (suffix, shape) = entry.name.removesuffix(last), _FROZEN.get(last, ("", None))
        meanings = named.get(layer + suffix)
        if meanings and meanings.shape == shape and len(entry.shape) == 2:
            role = role_of(f"{layer}weight")
            shown.pop(meanings, None)
            shown[entry] = replace(
                entry,
                shape=(entry.shape[0], entry.shape[1] * meanings.shape[1]),
                role=Role.TOKENS if role is Role.UNKNOWN else role,
                memory=entry.memory and (entry.memory, meanings.memory),
                read_root_vectors=meanings.read,
                projection=named.get(f"{layer}projection.weight"),
            )
        elif entry.name == "roots":  # A codebook's own file has them beside its `table`.
            del shown[entry]
    return list(shown.values())


def by_token(matrix: Entry, entries: list[Entry]) -> Entry:
    """`matrix` with model2vec's `mapping` and `weights` applied. Other such tensors are refused."""
    layer = matrix.name.removesuffix(matrix.name.rpartition(".")[2])
    # With no other matrix in the file, what lies at its top level goes with this one too.
    is_alone = sum(len(entry.shape) > 1 for entry in entries) == 1
    beside = {
        rest: entry
        for entry in entries
        if entry is not matrix and (is_alone or entry.name.startswith(layer))
        if _MODIFIER.fullmatch(rest := entry.name.removeprefix(layer))
        and ("." not in rest or entry.name.startswith(matrix.name))
        and any(size > 1 for size in entry.shape)
    }
    if not beside or matrix.why_no_matrix():
        return matrix
    mapping, weights = beside.get("mapping"), beside.get("weights")
    tokens = (mapping or matrix).shape[0]
    for name, entry in beside.items():
        if name not in ("mapping", "weights") or entry.shape != (tokens,):
            raise InputError(
                f"{matrix} is not a row of values for each token, since {entry} goes with it: "
                "save the embedding unquantized and whole, as one matrix"
            )

    def read() -> Tensor:
        rows = Embedding(matrix)[:]
        if mapping:
            index = mapping.read()
            if (
                index.is_floating_point()
                or not torch.isin(index.long(), torch.arange(len(rows))).all()
            ):
                raise InputError(f"{mapping} does not hold row numbers of {matrix}")
            rows = rows[index.long()]
        return rows.float() * weights.read().float()[:, None] if weights else rows

    return Entry(matrix.name, (tokens, matrix.shape[1]), matrix.role, read, matrix.files)
