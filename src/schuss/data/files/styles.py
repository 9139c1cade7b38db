"""The type of each column of a text file, decided on the evidence of all its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from schuss.data.files.cells import Evidence, Example, Style
from schuss.data.notes import quoted
from schuss.data.tables.disguises import stray_word

TEXT = Style("text")


@dataclass(frozen=True)
class StyleRules:
    """What is known before the cells are read."""

    kinds: Mapping[str, str] = field(default_factory=dict)  # columns whose kind is fixed
    decimal: str | None = None
    day_first: bool | None = None
    usual_order: Mapping[str, bool | None] = field(default_factory=dict)  # of dates, in the training file
    target: str | None = None

    def decide(self, columns: Mapping[str, Evidence], separator: str, final: bool) -> dict[str, Style]:
        """Each column's style. Unless the evidence is `final`, doubt is a guess and no error."""
        kinds = {name: self._kind(name, evidence, final) for name, evidence in columns.items()}
        numbers = [columns[name].examples for name, kind in kinds.items() if kind == "number"]
        marks = {mark for mark in ".," for examples in numbers if mark in examples}
        dates = [columns[name].examples for name, kind in kinds.items() if kind == "date"]
        orders: set[str] = {
            order for order in ("day first", "month first") for examples in dates if order in examples
        }
        styles = dict.fromkeys(columns, TEXT)
        for name, evidence in columns.items():
            if kinds[name] == "number":
                styles[name] = Style("number", self._mark(name, evidence.examples, marks, separator, final))
            elif kinds[name] == "date":
                styles[name] = Style("date", self._order(name, evidence.examples, orders, final))
        return styles

    def _kind(self, name: str, evidence: Evidence, final: bool) -> str:
        fixed = self.kinds.get(name)
        if fixed == "text":
            return fixed
        dates = (
            min(evidence.present, max(evidence.dates)) if "undated" in evidence.examples else evidence.present
        )
        options = [("number", evidence.numbers, "word"), ("date", dates, "undated")]
        for kind, fitting, odd in options[:1] if name == self.target else options:
            if fixed not in (None, kind):
                continue
            if odd not in evidence.examples:
                return kind
            strays = evidence.present - fitting
            if final and (fixed or (fitting > strays and strays <= max(1, evidence.present // 50))):
                example = evidence.examples[odd]
                if fixed:
                    raise ValueError(f"Column {quoted(name)} must hold {kind}s, but has {_shown(example)}.")
                raise stray_word(name, example.text, example.place, f"{kind}s")
        return "text"

    def _mark(
        self, name: str, examples: dict[str, Example], marks: set[str], separator: str, final: bool
    ) -> str:
        own = [mark for mark in ".," if mark in examples]
        if self.decimal:
            if final and (other := [mark for mark in own if mark != self.decimal]):
                raise ValueError(
                    f"Column {quoted(name)} has {_shown(examples[other[0]])}, "
                    f"which is no number with the decimal mark {self.decimal!r}."
                )
            return self.decimal
        if len(own) == 2 and final:
            raise ValueError(
                f"Column {quoted(name)} mixes decimal points and decimal commas: "
                f"{_shown(examples['.'])}, and {_shown(examples[','])}."
            )
        if own or len(marks) == 1:
            return own[0] if own else next(iter(marks))
        # Where semicolons part the cells, or 987 stands beside 1.234, points may well mark thousands.
        continental = marks or separator == ";" or (separator != "," and "whole" in examples)
        doubt = examples.get("1,234") or (examples.get("1.234") if continental else None)
        plain_csv = separator == "," and not marks and "1.234" not in examples
        if doubt and final and not plain_csv:
            raise ValueError(
                f"Column {quoted(name)} has {_shown(doubt)}, whose mark may be decimal or separate "
                "thousands. Give the file's decimal mark, with --decimal (decimal= in Python)."
            )
        return "."

    def _order(self, name: str, examples: dict[str, Example], orders: set[str], final: bool) -> bool:
        own = [order for order in ("day first", "month first") if order in examples]
        if self.day_first is not None:
            against = "month first" if self.day_first else "day first"
            if final and against in own:
                raise ValueError(f"Column {quoted(name)} has {_shown(examples[against])}, written {against}.")
            return self.day_first
        if len(own) == 2 and final:
            raise ValueError(
                f"Column {quoted(name)} mixes dates with the day first and the month first: "
                f"{_shown(examples[own[0]])}, and {_shown(examples[own[1]])}."
            )
        if own or len(orders) == 1:
            return (own[0] if own else next(iter(orders))) == "day first"
        usual = self.usual_order.get(name)
        if usual is None and final and "two ways" in examples:
            raise ValueError(
                f"Column {quoted(name)} has the date {_shown(examples['two ways'])}, and no date shows "
                "whether the day or the month comes first. Say --day-first or --month-first "
                "(day_first= in Python)."
            )
        return usual is not False


def _shown(example: Example) -> str:
    return f"{quoted(example.text)} at {example.place}"


def all_agree(columns: Mapping[str, Evidence], styles: Mapping[str, Style]) -> bool:
    """Whether every chunk, deciding alone, read its cells as these styles would."""
    return all(
        evidence.read_as <= {styles[name], Style(styles[name].kind)} for name, evidence in columns.items()
    )
