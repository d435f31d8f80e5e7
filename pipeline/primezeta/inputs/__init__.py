"""The only readers of what users bring: tokenizers, corpora and weights."""
