"""Standard errors, tests and measures of fit: what `model.summary` gives."""

from schuss.inference.summarising import describe, summarise
from schuss.inference.summary import Summary

__all__ = ["Summary", "describe", "summarise"]
