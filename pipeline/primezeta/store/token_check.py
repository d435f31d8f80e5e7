"""TEMPORARY: old names."""

from primezeta.store.loader import check_tokenizer as check_tokenizer
