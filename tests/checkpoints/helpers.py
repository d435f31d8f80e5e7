"""Small real models, and the expected values worked out without the code under test."""

import torch
from torch import nn

ROWS, BLOCKS, WIDTH = 300, 4, 32
FLOAT_TYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64]


def expected(book, scale=0.02, dtype=torch.float32):
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    return (torch.tensor(book.table, dtype=wide) * scale).to(dtype)


class PlainModel(nn.Module):
    """Its positions and its head have the shape of its token embedding, to mislead a search."""

    def __init__(self, rows=ROWS, *, tied=False, tokens=None):
        super().__init__()
        self.pos_emb = nn.Embedding(rows, WIDTH)
        self.tok_emb = nn.Embedding(rows, WIDTH) if tokens is None else tokens
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.lm_head = nn.Linear(WIDTH, rows, bias=False)
        if tied:
            self.lm_head.weight = self.tok_emb.weight

    def forward(self, ids):
        return self.lm_head(self.mix(self.tok_emb(ids) + self.pos_emb(torch.arange(len(ids)))))


def backward(model, ids=(5, 7, 9)):
    ids = torch.tensor(ids)
    nn.functional.cross_entropy(model(ids), ids).backward()


def transformer(kind, **settings):
    """A one-layer transformers model. Where it learns positions, it has as many as tokens."""
    import transformers as hf

    layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    sizes = {"hidden_size": WIDTH, "max_position_embeddings": ROWS, **layers}
    seq2seq = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
    }
    name, config = {
        "gpt2": (
            "GPT2LMHeadModel",
            {"n_embd": WIDTH, "n_positions": ROWS, "n_layer": 1, "n_head": 2}
            | {"bos_token_id": 0, "eos_token_id": 0},
        ),
        "llama": ("LlamaForCausalLM", sizes),
        "gemma": ("GemmaForCausalLM", sizes | {"num_key_value_heads": 2, "head_dim": 8}),
        "gemma3": ("Gemma3ForCausalLM", sizes | {"num_key_value_heads": 2, "head_dim": 8}),
        "neox": ("GPTNeoXForCausalLM", sizes),
        "bert": ("BertForMaskedLM", sizes | {"type_vocab_size": ROWS}),
        "distilbert": (
            "DistilBertForMaskedLM",
            {"dim": WIDTH, "n_layers": 1, "n_heads": 2, "hidden_dim": 16}
            | {"max_position_embeddings": ROWS},
        ),
        "t5": (
            "T5ForConditionalGeneration",
            {"d_model": WIDTH, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
            | {"decoder_start_token_id": 0},
        ),
        "switch": (
            "SwitchTransformersForConditionalGeneration",
            {"d_model": WIDTH, "d_kv": 8, "d_ff": 16, "num_heads": 2, "num_experts": 2}
            | {"num_layers": 1, "num_sparse_encoder_layers": 1}
            | {"num_decoder_layers": 1, "num_sparse_decoder_layers": 1},
        ),
        "bart": (
            "BartForConditionalGeneration",
            {"d_model": WIDTH, "max_position_embeddings": ROWS - 2, **seq2seq},
        ),
    }[kind]
    model_class = getattr(hf, name)
    return model_class(model_class.config_class(**{"vocab_size": ROWS, **config, **settings}))


@torch.no_grad()
def logits(model, device=None):
    ids = torch.tensor([[3, 1, 4, 0, 299]], device=device or model.device)
    decoder = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    return model.eval()(ids, **decoder)[0]


def generated(model):
    ids = torch.tensor([[3, 1, 4]], device=model.device)
    return model.eval().generate(ids, max_new_tokens=3, min_new_tokens=3, do_sample=False)
