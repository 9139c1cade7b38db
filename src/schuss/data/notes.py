"""The words in which the data layer reports its decisions."""

import warnings
from collections.abc import Iterable


class DataWarning(UserWarning):
    """Something in the data was handled by a rule that the user should know of."""


def warn(notes: Iterable[str]) -> None:
    """Issue each note as a DataWarning."""
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)


def counted(count: int, noun: str) -> str:
    """For example "1 row" or "2,500 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """A user's text for a message: in quotes, short, and with no control codes."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Iterable[str], most: int = 12) -> str:
    """The first few texts, quoted."""
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest
