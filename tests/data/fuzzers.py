"""Seeded fuzzers of the parsers. `python fuzzers.py NAME [SEED [ROUNDS]]` runs one."""

import io
import math
import random
import re
import sys
import warnings
from collections import Counter
from unittest import mock

import numpy as np

import schuss
from schuss.data.blocks import concatenate
from schuss.data.files import delimited
from schuss.data.inputs import open_dataset
from schuss.limits import MAX_TERMS

PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
JUNK = [*'\n\r\t ",;:.#-+e019\0\xff', "", "", "nan", "1e999", "9" * 400, "qid:", "2024-01-01", "\r\n"]


def read(text, target=None, errors=None, **options):
    """The block and the encoding, or None after an error of the library's own wording."""
    try:
        rows = schuss.scan(
            io.BytesIO(text.encode("latin-1" if "\xff" in text else "utf-8")), target, **options
        )
        with open_dataset(rows, None, labelled=False) as dataset:
            return concatenate(dataset.source.sum(lambda block: [block])), dataset.schema.encoding
    except ValueError as error:
        own = type(error).__module__.startswith(("builtins", "schuss"))
        assert own and str(error).endswith((".", "?")) and len(str(error)) < 2000, (text, error)
        if errors is not None:
            errors.append(str(error))
        return None


def mutated(dice, text):
    for _ in range(dice.randint(0, 3)):
        at = dice.randrange(len(text))
        text = text[:at] + dice.choice(JUNK) + text[at + dice.randint(0, 1) :]
    return text


def written_number(dice, mark):
    """A number as a spreadsheet might show it, and its value."""
    digits = f"{dice.random() * 10 ** dice.randint(-3, 12):,.{dice.randint(0, 17)}f}"
    plain, negative = digits.replace(",", ""), dice.random() < 0.4
    group = dice.choice(["", ",."[mark == ","], " ", "\u00a0", "'"])
    shown = digits.translate({ord("."): mark, ord(","): group})
    suffix, exponent = dice.choice([("", ""), ("", ""), ("%", "e-2"), ("E+17", "e17"), ("e-300", "e-300")])
    signs = ["-{}", "−{}", "({})", "{}-", "-${}", "(£{})"] if negative else ["{}", "+{}", "€ {}", "{} €"]
    shown = (signs[0] if suffix else dice.choice(signs)).format(shown + suffix)
    return shown, float("-" * negative + plain + exponent)


def numbers(dice):
    """Formatted numbers come back to the bit. A damaged cell is a gap, an error, or its own digits."""
    mark = dice.choice(".,")
    cells, values = zip(*(written_number(dice, mark) for _ in range(30)), strict=True)
    rows = "x;y\n" + "".join(f"{cell};1\n" for cell in cells)
    block, _ = read(rows, "y", decimal=mark)
    assert block.X[:, 0].tolist() == list(values), cells
    cell = "".join(dice.choices("0123456789" * 2 + ".,.,+-eE %$()'_xd", k=dice.randint(1, 8)))
    if not (found := read(f"{rows}{cell};1\n", "y", decimal=mark)):
        assert not re.fullmatch(PLAIN.replace("\\.", f"[{mark}]"), cell) or abs(_float(cell)) > 1e300, cell
        return "refused"
    assert found[0].X[:-1, 0].tolist() == list(values), cell
    if found[1].width == 2:
        assert not re.search(r"\d", cell), cell
    elif re.search(r"\d", cell):
        digits = re.sub(rf"[^\d{mark}eE+-]", "", cell.replace("%", "e-2")).strip("+-")
        assert abs(found[0].X[-1, 0]) == _float(digits), cell
    return "read"


def _float(text):
    return float(text.replace(",", "."))


def _is_plain(word):
    return re.fullmatch(PLAIN, word) and math.isfinite(float(word))


def libsvm_by_the_book(text):
    """The labels and the non-zero entries, or None if a line breaks the format."""
    labels, entries = [], {}
    for line in re.split("[\r\n]", text):
        words = re.findall("[^ \t]+", line.partition("#")[0])
        pairs = [word.partition(":")[::2] for word in words[1:] if not re.fullmatch(r"qid:\d+", word)]
        if not all(map(_is_plain, words[:1])):
            return None
        for index, value in pairs:
            if not (_is_plain(index) and _is_plain(value) and float(index).is_integer()):
                return None
            if not 0 <= float(index) <= MAX_TERMS or (len(labels), float(index)) in entries:
                return None
            entries[len(labels), float(index)] = float(value)
        labels += map(float, words[:1])
    return labels, {place: value for place, value in entries.items() if value}


def libsvm(dice):
    """A mutated file reads as a plain line-by-line parser reads it, and is refused if that refuses it."""
    text = "1 1:1\n" + mutated(dice, "1 1:2 3:-4e1 # a\n-1 qid:3 2:.5  40:7\n+1\n0 3:1\t0:2\r\n")
    expected, found = libsvm_by_the_book(text), read(text)
    assert (expected is None) == (found is None), text
    if found is None:
        return "refused"
    X, indices = found[0].X.tocoo(), found[1].indices
    entries = {(row, indices[at]): value for row, at, value in zip(*X.coords, X.data, strict=True) if value}
    assert (found[0].y[0].tolist(), entries) == expected, text
    return "read"


def tables(dice):
    """A mutated table gives finite terms or a clear error."""
    text = 'price,city,day,y\n1234.5,Ulm,2024-01-31,1\n-0.25,"New York",,2\n,Ulm,2024-02-01,3\n7,Ulm,NA,4\n'
    text = text.translate(dice.choice([{}, {44: ";", 46: ","}, {44: "\t"}, {44: " 0"}]))
    if not (found := read(mutated(dice, text), "y")):
        return "refused"
    assert np.isfinite(found[0].X).all() and np.isfinite(found[0].y).all(), text
    return "read"


def splitting(dice):
    """The compiled splitter and Arrow read a mutated table alike, to the bit and to the word."""

    def cell():
        number = f"{dice.gauss(0, 1) * 10 ** dice.randint(0, 8):.{dice.randint(0, 9)}f}"
        return dice.choice([number] * 20 + ["", "-0", ".5", "5.", "-.25", "007", "1.234", '"3"'])

    rows = (f"{cell()};{dice.choice(['a', 'é', chr(34) + 'b;c' + chr(34), ''])};{cell()}" for _ in range(8))
    text = mutated(dice, dice.choice(["\n", "\r\n"]).join(["x;k;y", *rows, ""]))
    text, results = text.translate(dice.choice([{}, {46: ","}, {59: ","}, {59: "\t"}, {59: " "}])), []
    for least_bytes in (0, math.inf):
        with mock.patch.object(delimited, "_WORTH_A_KERNEL", least_bytes):
            found = read(text, "y", errors=results)
        results += [(found[0].X.tobytes(), found[0].y.tobytes(), found[1])] if found else []
    assert results[0] == results[1], (text, results)
    return "read" if found else "refused"


def runs(dice):
    """Long runs of one piece, on which a careless pattern takes quadratic time."""
    start = dice.choice(["", "1 1:", "1 1:1\n", "x,y\n", "x,y\n1,2\n", 'x,y\n1,"', "x y\n1 2\n"])
    piece = dice.choice([*'1 ,"\n\r#:.-e', "1,", '" ', ', "', "1:1 ", "1 ", '""', "1:", " qid:1", "total,\n"])
    found = read(start + piece * 100_000 + dice.choice(["", "x", "\n3,4\n"]), None if ":" in start else "y")
    return "read" if found else "refused"


def main(name, seed=0, rounds=200):
    warnings.simplefilter("ignore", schuss.DataWarning)
    dice = random.Random(int(seed))
    outcomes = Counter(globals()[name](dice) for _ in range(int(rounds)))
    assert outcomes.keys() == {"read", "refused"}, outcomes
    print(outcomes)


if __name__ == "__main__":
    main(*sys.argv[1:])
