"""The folder that the manual's examples take for granted."""

import json
import random
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

import primezeta
from primezeta.torch import initialize

REPOSITORY = Path(__file__).parents[2]
VOCABULARY, WIDTH = 4096, 32


def made_up_texts():
    draw = random.Random(0)
    words = ["".join(draw.choices("aeioubdfgklmnprst", k=draw.randint(2, 8))) for _ in range(4000)]
    weights = [1 / rank for rank in range(20, 20 + len(words))]
    return [" ".join(draw.choices(words, weights, k=600)) for _ in range(100)]


def write_texts_and_model(folder):
    texts, tokenizer = made_up_texts(), ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        texts, VOCABULARY, special_tokens=["<|endoftext|>"], show_progress=False
    )
    (folder / "texts").mkdir()
    (folder / "texts/a.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    np.array(tokenizer.encode(" ".join(texts)).ids, "<u2").tofile(folder / "train.bin")
    (folder / "my-model").mkdir()
    tokenizer.save(file := str(folder / "my-model/tokenizer.json"))
    PreTrainedTokenizerFast(tokenizer_file=file).save_pretrained(folder / "my-model")
    LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        tie_word_embeddings=True,
    ).save_pretrained(folder / "my-model")


def write_tables_and_run(folder):
    for arm in ("prime_zeta", "tangent_null"):
        book = primezeta.construct(VOCABULARY, WIDTH // 8, arm)
        book.save(folder / "artifacts" / book.recipe.key)
    data = {"corpus": folder / "texts", "tokenizer": folder / "my-model"}
    book = primezeta.construct(VOCABULARY, WIDTH // 8, "context", **data)
    book.save(folder / "artifacts/mine" / book.recipe.label)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder / "my-model"))
    initialize(model, book, scale=0.1)
    model.save_pretrained(folder / "my-run/step-0")
    with torch.no_grad():
        weight = model.get_input_embeddings().weight
        weight += 0.01 * torch.randn_like(weight)
    model.save_pretrained(folder / "my-run/step-5000")


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "artifacts").mkdir()
    shutil.copytree(REPOSITORY / "profiles/default", folder / "profiles/default")
    for file in ("Snakefile", "config.yaml", "artifacts/pins.json"):
        shutil.copy(REPOSITORY / file, folder / file)
    write_texts_and_model(folder)
    with warnings.catch_warnings(action="ignore", category=primezeta.CodebookWarning):
        write_tables_and_run(folder)
    return folder


@pytest.fixture
def names(template, tmp_path, monkeypatch):
    """Work in a fresh copy of the folder. Returns the names that an example need not define."""
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "project"))
    return {
        "__name__": "example",
        "torch": torch,
        "primezeta": primezeta,
        "book": primezeta.load("artifacts/v4096_b4/prime_zeta"),
        "model": AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("my-model")),
        "documents": np.array_split(np.fromfile("train.bin", "<u2"), 100),
        "matrix": np.random.default_rng(0).standard_normal((VOCABULARY, 48)),
    }
