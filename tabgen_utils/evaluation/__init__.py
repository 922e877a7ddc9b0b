"""Baselines, metrics and the single runs that the notebooks repeat."""
