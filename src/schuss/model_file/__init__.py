"""Models as JSON files, which hold no code. docs/model-file.md has the format."""

from schuss.model_file.document import load, save

__all__ = ["load", "save"]
