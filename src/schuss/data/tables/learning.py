"""The decisions that turn a table's profile into its encoding."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import pyarrow.compute as pc

from schuss.data.notes import counted, quoted
from schuss.data.tables.chunks import Chunk, Text, flags
from schuss.data.tables.disguises import as_dates, refuse_numbers
from schuss.data.tables.encoders import MISSING, OTHER, LevelEncoder, NumberEncoder
from schuss.data.tables.encoding import Encoding
from schuss.data.tables.levels import count_levels
from schuss.data.tables.profiles import FEW_ROWS, MANY_LEVELS, ColumnProfile, Profile, Tally
from schuss.limits import MAX_LEVEL_BYTES, MAX_LEVELS, MAX_TERMS


@dataclass
class Learner:
    """What the decisions depend on, besides the profile."""

    # Finds the first row in which a column holds a text, for an error message.
    locate: Callable[[str, str], str]
    classes: int = 0  # how many the target has; 0 for a number
    has_zeros: bool = False  # the target's least value is 0, as for counts
    intercept: bool = True
    loose: bool = False  # the text was typed, so spellings of one level are joined
    categorical: Collection[str] = ()
    day_first: Mapping[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # those notes that cost a whole column

    def learn(self, profile: Profile) -> Encoding:
        """The encoding of a table with this profile."""
        self._rows = profile.rows
        self._enough = min(FEW_ROWS, profile.rows // 100 + 1)
        self._has_constant = self.intercept
        encoders = [encoder for column in profile.columns if (encoder := self._encoder(column))]
        if not encoders:
            raise ValueError(" ".join(["The table has no column to fit on.", *self.left_out]))
        names = [column.name for column in profile.columns]
        encoding = Encoding(names, encoders, self.notes, profile.single_precision)
        if encoding.width > MAX_TERMS:
            raise ValueError(f"The table makes {encoding.width:,} terms, and the limit is {MAX_TERMS:,}.")
        return encoding

    def _note(self, column: ColumnProfile, text: str) -> None:
        self.notes.append(f"Column {quoted(column.name)} {text}.")

    def _leave_out(self, column: ColumnProfile, reason: str) -> None:
        self._note(column, f"was left out: {reason}")
        self.left_out.append(self.notes[-1])

    def _encoder(self, column: ColumnProfile) -> NumberEncoder | LevelEncoder | None:
        if not column.present:
            self._leave_out(column, f"it has no value in any of its {counted(self._rows, 'row')}")
            return None
        if not column.tally:
            return self._number(column, self.day_first.get(column.name))
        tally = column.tally.merged()
        if column.kind == "text" and column.name not in self.categorical:
            if dates := as_dates(column.name, tally):
                days, day_first = dates
                return self._number(replace(column, kind="date", total=float(days @ tally.counts)), day_first)
            refuse_numbers(column.name, tally, self.locate)
        return self._levels(column, tally)

    def _number(self, column: ColumnProfile, day_first: bool | None) -> NumberEncoder:
        fill, missing = column.total / column.present, self._rows - column.present
        if not math.isfinite(fill):
            raise ValueError(f"Column {quoted(column.name)} has numbers too large to add up. Rescale it.")
        if column.kind == "date":
            self._note(
                column, f"holds {counted(column.present, 'date')}, which count as days since 1970-01-01"
            )
        indicator = missing > 0 and self._missing_has_term(column)
        if missing:
            marked = "and marked by a term" if indicator else "but too few for a term of their own"
            self._note(
                column, f"has {counted(missing, 'missing value')}, filled with the mean ({fill:.6g}) {marked}"
            )
        return NumberEncoder(column.name, column.kind, fill, indicator, day_first)

    def _missing_has_term(self, column: ColumnProfile) -> bool:
        """A term for a few rows that lack a class, or a count above zero, would have no finite estimate."""
        if self._rows - column.present >= self._enough:
            return True
        if self.classes:
            return len(set(column.missing_targets)) == self.classes
        return not self.has_zeros or any(column.missing_targets)

    def _levels(self, column: ColumnProfile, tally: Tally) -> LevelEncoder | None:
        declared = column.name in self.categorical
        if tally.overflowed:
            reason = (
                f"it has over {MAX_LEVELS:,} distinct values, or over {MAX_LEVEL_BYTES // 10**6} MB of them"
            )
            if declared:
                raise ValueError(f"Column {quoted(column.name)} cannot be categorical: {reason}.")
            self._leave_out(column, reason)
            return None
        if not declared and _is_identifier(tally, column.present):
            distinct = f"{len(tally.counts):,} distinct values in {counted(column.present, 'row')}"
            self._leave_out(
                column, f"with {distinct}, it looks like an identifier. Name it as categorical to keep it"
            )
            return None
        counts, respelled = count_levels(tally, self.loose)
        if respelled:
            self._note(
                column, f"has {counted(respelled, 'value')} read as a level that is spelled almost the same"
            )
        encoder = self._pooled(column, counts, 1 if declared else self._enough)
        if len(encoder.counts) <= encoder.baseline or not encoder.levels:
            common = f"{'only one' if encoder.levels else 'none'} of its {counted(len(counts), 'level')}"
            reason = f"{common} has {self._enough} rows or more. Name it as categorical to keep it"
            self._leave_out(
                column,
                reason if len(counts) > 1 else f"it has one value in all {counted(column.present, 'row')}",
            )
            return None
        self._has_constant = True
        self._note_levels(column, encoder, sum(counts[level] for level in encoder.rare))
        return encoder

    def _pooled(self, column: ColumnProfile, counts: dict[str, int], enough: int) -> LevelEncoder:
        missing = self._rows - column.present
        own = missing > 0 and (enough == 1 or self._missing_has_term(column))
        rare = [level for level, count in counts.items() if count < enough]
        pooled = sum(counts[level] for level in rare) + (0 if own else missing)
        can_separate = self.classes > 0 or self.has_zeros
        pool = pooled >= (enough if can_separate else 1)
        if pool and len(rare) == 1 and (own or not missing):  # a pool of one is that level
            rare, pool, enough = [], False, 1
        levels = [level for level, count in counts.items() if count >= enough]
        slots = [counts[level] for level in levels] + [missing] * own + [pooled] * pool
        treatment = "level" if own else "rare" if missing else "unseen"
        return LevelEncoder(column.name, levels, rare, treatment, pool, slots, self._has_constant)

    def _note_levels(self, column: ColumnProfile, encoder: LevelEncoder, rare_rows: int) -> None:
        fate = f"pooled as {OTHER}" if encoder.pool else "given the average level, being too few for a term"
        if encoder.rare:
            rare = f"{counted(len(encoder.rare), 'rare level')} in {counted(rare_rows, 'row')}"
            self._note(column, f"has {rare} (under {self._enough} rows each), {fate}")
        if missing := self._rows - column.present:
            fate = f"kept as the level {MISSING}" if encoder.missing == "level" else fate
            self._note(column, f"has {counted(missing, 'missing value')}, {fate}")


def _is_identifier(tally: Tally, present: int) -> bool:
    distinct = len(tally.counts)
    scattered = distinct > present / 2 if distinct > MANY_LEVELS else distinct >= max(5, 0.9 * present)
    return scattered and tally.counts[tally.counts >= FEW_ROWS].sum() < present / 10


def find_text(column: Text, text: str, chunk: Chunk) -> list[str]:
    """The place of the first row that holds this text, in a list that is empty if none does."""
    rows = column.spread(flags(pc.equal(column.levels, text)), False)
    return [chunk.place(int(rows.argmax()))] if rows.any() else []
