"""Dates written as text."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schuss.aliases import Array
from schuss.data.tables.chunks import days, flags, floats

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NAMES = [*_MONTHS, *(name[:3] for name in _MONTHS), "sept"]
_MONTH_NUMBERS = np.array([*range(1, 13), *range(1, 13), 9, np.nan])
_NAME = "|".join(_MONTH_NAMES)
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_NAME})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    rf"(?P<b>\d\d?|{_NAME})(?:st|nd|rd|th)?[-/., ] ?(?P<c>\d{{4}}|\d\d?)"
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>am|pm)?"
    r" ?(?:z|utc|gmt|(?P<sign>[+-])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_ROUGHLY_A_DATE = r"^[a-z, ]*\w+[-/. ]+\w+[-/., ]+\d"
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:)")


def iso_days(texts: Any) -> Array | None:
    """Days since 1970 if every one of these Arrow strings is an ISO 8601 date, and otherwise None."""
    if not len(texts) or not _ISO.match(texts[0].as_py() or ""):
        return None
    for zone in (None, "UTC"):
        try:
            texts[:1].cast(pa.timestamp("us", zone))
            return days(texts.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def read_dates(texts: Any) -> tuple[Array, Array]:
    """Days since 1970, read day first and read month first. What is not a date that way is NaN."""
    if (iso := iso_days(texts)) is not None:
        return iso, iso
    texts = pc.utf8_lower(texts)
    found = flags(pc.match_substring_regex(texts, _ROUGHLY_A_DATE))
    if found.any():
        found = flags(pc.match_substring_regex(texts, _DATE))
    results = np.full((2, len(texts)), np.nan)
    if found.any():
        results[:, found] = _both_ways(pc.extract_regex(texts.filter(found), _DATE))
    return results[0], results[1]


def _both_ways(parts: Any) -> list[Array]:
    (a, a_named), (b, b_named), (c, _) = (_part(parts.field(name)) for name in "abc")
    a_digits, b_digits, c_digits = (pc.utf8_length(parts.field(name)).to_numpy() for name in "abc")
    dotted, spaced = (flags(pc.equal(parts.field("mark"), mark)) for mark in ". ")
    year_first = (a_digits == 4) & ~a_named
    year = np.where(year_first, a, np.where(c_digits == 4, c, c + np.where(c < 69, 2000, 1900)))
    # Such as 1.2.10 and 4 5 12, which are more likely versions and codes.
    unlikely = (c_digits == 1) | (dotted & (c_digits == 2) & (a_digits + b_digits < 4))
    year[(unlikely & ~year_first) | (spaced & ~a_named & ~b_named)] = np.nan
    time = _time_of_day(parts)
    results = []
    for month_first in (a_named, a_named | ~(b_named | dotted | year_first)):
        month = np.where(month_first, a, b)
        day = np.where(year_first, c, np.where(month_first, b, a))
        results.append(_days(year, month, day) + time)
    return results


def _part(texts: Any) -> tuple[Array, Array]:
    """The number of each part of a date, and whether it was a month's name."""
    place = pc.index_in(texts, pa.array(_MONTH_NAMES, texts.type))
    named = flags(place.is_valid())
    numbers = floats(pc.if_else(place.is_valid(), "0", texts))
    return np.where(named, _MONTH_NUMBERS[place.fill_null(-1).to_numpy()], numbers), named


def _time_of_day(parts: Any) -> Array:
    hour, minute, second, zone, zone_minute = (
        floats(pc.utf8_lpad(parts.field(name), 1, "0"))
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    am, pm = (flags(pc.equal(parts.field("half"), half)) for half in ("am", "pm"))
    east = np.where(flags(pc.equal(parts.field("sign"), "-")), -1, 1)
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour) - east * (zone + zone_minute / 60)
    return np.where(valid, (hour * 3600 + minute * 60 + second) / 86_400, np.nan)


def _days(year: Array, month: Array, day: Array) -> Array:
    months = ((np.nan_to_num(year) - 1970) * 12 + month - 1).astype(np.int64)
    start, end = ((months + step).astype("M8[M]").astype("M8[D]").astype(float) for step in (0, 1))
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(valid, start + day - 1, np.nan)
