"""Release archives and their card."""
