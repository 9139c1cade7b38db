"""When two spellings mean the same column or the same level."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from schuss.data.notes import listed, quoted

# In lower case. "none" and "-" may be real levels, so they mean "missing" only among numbers and dates.
MISSING_TEXT = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"})
MISSING_NUMBER = MISSING_TEXT | {
    *("none", "nil", "missing", "n.a.", "nat", "-nan", "-", "--", "–", "—", ".", ".."),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}

_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--", "\0\u200b\ufeff")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0+")
_SPACING = re.compile(r"[\s_]+")


def tidy(text: str) -> str:
    """A level as it is shown: no spaces around it, accents composed, and 4.0 as 4."""
    text = unicodedata.normalize("NFC", text).replace("\0", "").strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def level_key(text: str) -> str:
    """What all spellings of a level share. It is empty for a missing value."""
    key = tidy(text)
    if not key.isascii():
        key = unicodedata.normalize("NFKC", key).translate(_PLAIN_PUNCTUATION)
    key = " ".join(key.casefold().split())
    return "" if key in MISSING_TEXT else key.removesuffix(".") or key


def tidy_name(name: str) -> str:
    """A header's cell as a column's name, on one line."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def name_key(name: str) -> str:
    """What all spellings of a column's name share: "Passenger ID" is "passenger_id"."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).translate(_PLAIN_PUNCTUATION).casefold())


def find_columns(wanted: Iterable[str], names: Sequence[str], where: str, advice: str = "") -> list[str]:
    """The name that each wanted column has among `names`, or an error with the nearest one."""
    wanted, exact = list(wanted), set(names)
    if exact.issuperset(wanted):
        return wanted
    spellings: dict[str, list[str]] = {}
    taken = set(wanted)
    for name in names:
        if name not in taken:
            spellings.setdefault(name_key(name), []).append(name)
    found = []
    for name in wanted:
        matches = [name] if name in exact else spellings.pop(name_key(name), [])
        if len(matches) != 1:
            near = difflib.get_close_matches(name_key(name), spellings, n=1, cutoff=0.7)
            matches = matches or (spellings[near[0]] if near else [])
            hint = f"Did you mean {listed(matches)}?" if matches else f"Its columns are {listed(names)}."
            raise ValueError(f"{where} has no column {quoted(name)}. {hint} {advice}".strip())
        found.append(matches[0])
    return found


def check_unique(names: Sequence[str], where: str, advice: str = "") -> None:
    """Refuse a table in which two columns have one name."""
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{where} has more than one column named {quoted(name)}. {advice}".strip())
        seen.add(name)
