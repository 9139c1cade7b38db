"""Numbers and dates that arrive as text, and must not become a level each."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from schuss.aliases import Array
from schuss.data.notes import quoted
from schuss.data.tables.chunks import flags
from schuss.data.tables.dates import read_dates
from schuss.data.tables.profiles import MANY_LEVELS, Tally
from schuss.data.tables.spelling import MISSING_NUMBER

_DIGITS = r"(\d{1,3}([.,]\d{3})+|\d*)[.,]?\d+([eEdD][+-]?\d+)?"
_NUMBER = rf"^\s*[+-]?{_DIGITS}\s*$"
_WRAPPED = rf"^\D*{_DIGITS}\D*$"  # such as <0.5 and 12.5 kg
_FEW_WRAPPINGS = 10
_VALUES_TO_LOOK_AT = 5000


def refuse_numbers(name: str, tally: Tally, locate: Callable[[str, str], str]) -> None:
    """Refuse measurements that are held as text. `locate` finds the first row with a text in a column."""
    if not _are_numbers_and_strays(tally) and not _are_wrapped_fractions(tally):
        return
    texts = tally.values.filter(~_matches(tally.values, _NUMBER))[:1000].to_pylist()
    if texts:
        word = next((text for text in texts if text.strip().lower() not in MISSING_NUMBER), texts[0])
        raise stray_word(name, word, locate(name, word), "numbers")
    if (fractions := _matches(tally.values, r"\d[.,]\d")).any():
        example = quoted(tally.values[int(fractions.argmax())].as_py())
        raise ValueError(
            f"Column {quoted(name)} holds numbers as text, such as {example}. "
            "Convert it to numbers, or make it categorical if they are levels."
        )


def _matches(texts: object, pattern: str) -> Array:
    return flags(pc.match_substring_regex(texts, pattern))


def _are_numbers_and_strays(tally: Tally) -> bool:
    if len(tally.counts) <= MANY_LEVELS:
        return False
    numbers = _matches(tally.values, _NUMBER)
    share = tally.counts[numbers].sum() / tally.counts.sum()
    return bool(numbers.sum() > MANY_LEVELS and share >= (0.5 if (~numbers).sum() <= 5 else 0.9))


def _are_wrapped_fractions(tally: Tally) -> bool:
    """Whole numbers in a wrapping, such as Store 12, are as likely codes. Many fractions are not."""
    many = min(MANY_LEVELS, max(2, tally.counts.sum() // 2))
    if len(tally.counts) <= many:
        return False
    values, counts = tally.values[:_VALUES_TO_LOOK_AT], tally.counts[:_VALUES_TO_LOOK_AT]
    if (fractions := _matches(values, r"\d[.,]\d")).sum() <= many:
        return False
    wrapped = _matches(values, _WRAPPED)
    wrappings = pc.unique(pc.replace_substring_regex(values.filter(wrapped), _DIGITS, "0"))
    most = 2 * counts[wrapped].sum() >= counts.sum()
    return bool(most and (wrapped & fractions).sum() > many and len(wrappings) <= _FEW_WRAPPINGS)


def stray_word(name: str, word: str, place: str, others: str) -> ValueError:
    """The error for a word in a column of numbers or dates."""
    return ValueError(
        f"Column {quoted(name)} holds {others}, but has {quoted(word)} at {place}. Correct or empty that "
        "cell; or name the column as categorical if its values are levels, or ignore it."
    )


def as_dates(name: str, tally: Tally) -> tuple[Array, bool | None] | None:
    """The days of a text column's values and whether the day comes first, if all of them are dates."""
    if tally.overflowed or not any(map(str.isdigit, tally.values[0].as_py())):
        return None
    texts = pc.utf8_trim_whitespace(tally.values)
    if np.isnan(read_dates(texts[:1])).all():
        return None
    day_first, month_first = read_dates(texts)
    fits = [not np.isnan(days).any() for days in (day_first, month_first)]
    if not all(fits):
        return ((day_first, True) if fits[0] else (month_first, False)) if any(fits) else None
    if (doubtful := day_first != month_first).any():
        raise ValueError(
            f"Column {quoted(name)} has the date {quoted(texts[int(doubtful.argmax())].as_py())}, and no "
            "date shows whether the day or the month comes first. Convert it to dates, or to categories."
        )
    return day_first, None
