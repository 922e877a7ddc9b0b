"""Pre-trained models for small tables."""
