"""Tune a small frozen Llama through prime-gated LoRA adapters. Nothing is downloaded."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from primezeta.nn import PrimeLoRA

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4
)
model = LlamaForCausalLM(config).requires_grad_(False)
tokens = torch.randint(config.vocab_size, (4, 16))
base_loss = model(tokens, labels=tokens).loss.item()

adapters = []
for layer in model.model.layers:
    for name in ("q_proj", "v_proj"):
        base = getattr(layer.self_attn, name)
        adapters.append(PrimeLoRA(base, rank=8, score=0.1, mode="attenuation", threshold=0.2))
        setattr(layer.self_attn, name, adapters[-1])

optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=3e-2)
for _ in range(15):
    budget = sum(adapter.budget("frobenius", lam=1e-4) for adapter in adapters)
    optimizer.zero_grad()
    (model(tokens, labels=tokens).loss + budget).backward()
    optimizer.step()
print(f"loss without adapters {base_loss:.3f}, budget penalty {budget.item():.4f}")

# One number now sets the rank: a larger score closes the ranks with the larger primes.
results = {}
for score in (0.1, 0.3, 1.0):
    for adapter in adapters:
        adapter.score = score
    ranks = int(adapters[0].open_blocks(torch.zeros(config.hidden_size)).sum())
    results[ranks] = model(tokens, labels=tokens).loss.item()
    print(f"score {score}: {ranks} of 8 ranks computed, loss {results[ranks]:.3f}")
