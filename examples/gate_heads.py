"""Gate the attention heads of a small GPT-2, and swap its activations. Nothing is downloaded."""

import torch
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

from primezeta.nn import LearnedScore, PrimeGate, ResidualPESiLU, swap_activations

torch.manual_seed(0)
config = GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config)
print("swapped:", swap_activations(model, ResidualPESiLU))

# The output projection receives the heads side by side, so a gate before it has a block a head.
# Each token keeps its three heaviest heads; while its scores are alike, the largest primes win.
for block in model.transformer.h:
    score = LearnedScore(config.n_embd, config.n_head)
    gate = PrimeGate(config.n_head, score, tau=0.5, normalize="mean", top_k=3)
    block.attn.c_proj = nn.Sequential(gate, block.attn.c_proj)

tokens = torch.randint(config.vocab_size, (4, 16))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
losses = []
for _ in range(10):
    loss = model(tokens, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"loss: {losses[0]:.2f} -> {losses[-1]:.2f}")

open_heads = []
gate.register_forward_pre_hook(lambda gate, inputs: open_heads.append(gate.open_blocks(*inputs)))
model.eval()(tokens)
print("share of tokens for which each last-layer head is open:", open_heads[0].float().mean((0, 1)))
