"""From files to checked, typed and curated tables."""
