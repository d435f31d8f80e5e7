"""The only readers of tokenizers, model configs and corpora."""
