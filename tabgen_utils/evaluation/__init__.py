"""Metrics, the quality report, and the single runs that the notebooks repeat."""
