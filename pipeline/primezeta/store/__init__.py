"""The stored formats: writing, loading and checking them."""
