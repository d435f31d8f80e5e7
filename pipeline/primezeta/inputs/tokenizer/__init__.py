"""A model's tokenizer, and the shape of its embedding."""
