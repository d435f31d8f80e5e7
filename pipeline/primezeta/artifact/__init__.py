"""The files of a codebook: writing, checking, loading and releasing them."""
