"""Where a token's vector, or its finished row, comes from."""
