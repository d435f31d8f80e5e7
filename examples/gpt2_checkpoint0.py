"""From GPT-2's tokenizer to a verified checkpoint 0, and on to a step that no longer verifies.

    python examples/gpt2_checkpoint0.py [FOLDER]

It downloads GPT-2's tokenizer. The model has GPT-2's
vocabulary but is narrow and shallow, so that it runs in seconds; GPT-2's own width is 768.
"""

import subprocess
import sys
from pathlib import Path

import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import primezeta
from primezeta.torch import FirstStepGuard, initialize

TOKENIZER = "openai-community/gpt2"
WIDTH = 64
SCALE = 0.02


def run(*arguments: object) -> int:
    """Run a `primezeta` command, and return its exit status."""
    words = [str(argument) for argument in arguments]
    print("\n$ primezeta", *words, flush=True)
    return subprocess.run([sys.executable, "-m", "primezeta", *words], check=False).returncode


def main(folder: Path) -> None:
    codebook = folder / "gpt2" / "prime_zeta"
    if run("build", "--tokenizer", TOKENIZER, "--width", WIDTH, "--name", "gpt2", "--out", folder):
        sys.exit("the build failed")
    book = primezeta.load(codebook)

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=len(tokenizer), n_embd=WIDTH, n_layer=2, n_head=2)
    )
    initialize(model, book, scale=SCALE)
    model.save_pretrained(folder / "step0")
    if run("verify", codebook, "--checkpoint", folder / "step0", "--scale", SCALE) != 0:
        sys.exit("checkpoint 0 should have passed")

    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    FirstStepGuard(book, scale=SCALE).attach(model, optimizer)
    tokens = tokenizer("Every token starts from a prime.", return_tensors="pt").input_ids
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    model.save_pretrained(folder / "step1")
    if run("verify", codebook, "--checkpoint", folder / "step1", "--scale", SCALE) != 1:
        sys.exit("checkpoint 1 should have failed")
    print("\nCheckpoint 0 passed and checkpoint 1 failed, as they should.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "artifacts/example"))
