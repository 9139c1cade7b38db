"""Experiments: comparisons, plots, the report and the demo."""
