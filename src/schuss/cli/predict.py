"""`schuss predict`."""

import copy
import re
import sys
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from schuss import model_file
from schuss.aliases import Array, Matrix
from schuss.atomic import replacing
from schuss.cli.console import display, say
from schuss.cli.files import check_outputs, scan_of
from schuss.data.notes import counted, listed
from schuss.data.tables.levels import is_number
from schuss.history import History
from schuss.terminal import printable

_OTHER_FORMATS = re.compile(r"\.(parquet|xlsx?|ods|tsv|json|gz|bz2|xz|zst|zip)$", re.IGNORECASE)
# With a semicolon or a tab too, since spreadsheets in many countries split cells there.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^$')
# What a spreadsheet would take as a formula, at the start of a cell or of what it may take for one.
_FORMULA = re.compile(r"(^|(?<=[;\t\r\n]))(?=\s*[=+\-@＝＋－＠].)", re.DOTALL)


def run(options: Namespace) -> None:
    """Write the predictions a chunk at a time."""
    options.output = None if options.output == "-" else options.output
    if options.output and _OTHER_FORMATS.search(options.output):
        raise ValueError(f"Predictions are plain CSV, which the name {options.output} would hide.")
    check_outputs([options.model, *options.files], options.output)
    model = model_file.load(options.model)
    on_screen = not options.output and sys.stdout.isatty()
    if options.rate and options.exposure:
        raise ValueError("Choose --rate or --exposure, not both.")
    schema = replace(model._schema, exposure=None) if options.rate else model._schema
    header, labels = _header_and_labels(model, printable if on_screen else str)
    work, rows = partial(_csv_rows, _on_terms(model), labels), 0
    with (
        display(not (options.quiet or on_screen)) as shown,
        scan_of(options, shown, exposure=options.exposure or schema.exposure) as table,
        replacing(options.output) if options.output else nullcontext(sys.stdout.buffer) as output,
    ):
        for count, text in table.map_chunks(schema, work):
            output.writelines([text] if rows else [header, text])  # bad input leaves no lone header
            rows += count
            shown.show(f"predicting: {counted(rows, 'row')}")
        if not rows:
            output.write(header)


def _header_and_labels(model: Any, clean: Any) -> tuple[bytes, pa.Array | None]:
    """The first line, and each class as a cell."""
    classes, targets = model._schema.classes, len(model._theta)
    if classes is None:
        names, cells = ["prediction"] if targets == 1 else [f"prediction_{k}" for k in range(targets)], None
    else:
        labels = [clean(str(label)) for label in classes.tolist()]
        names = ["prediction", *(f"p_{label}" for label in labels)]
        cells = pa.array([_cell(label) for label in labels], pa.large_binary())
        if risky := [label for label in labels if _as_text(label) != label]:
            say(
                f"note: {listed(risky)} got an apostrophe, so that a spreadsheet takes no label as a formula."
            )
    return b",".join(map(_cell, names)) + b"\n", cells


def _as_text(text: str) -> str:
    return text if is_number(text) else _FORMULA.sub("'", text)


def _cell(text: str) -> bytes:
    text = _as_text(text)
    quoted = '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    return quoted.encode(errors="backslashreplace")


def _on_terms(model: Any) -> Any:
    """The model for rows that are already encoded, with class numbers as its labels. It is light to send."""
    bare, schema = copy.copy(model), model._schema
    classes = None if schema.classes is None else np.arange(len(schema.classes))
    bare._schema = replace(schema, features=model._theta.shape[1] - 1, encoding=None, classes=classes)
    bare.n_jobs, bare.history_, bare._state = 1, History(), None  # chunks have a thread each
    return bare


def _csv_rows(model: Any, labels: pa.Array | None, X: Matrix, offset: Array | None) -> tuple[int, Any]:
    """The count of a chunk's rows, and their lines."""
    offset = None if offset is None else offset[0]
    predictions = model.predict(X, offset=offset)
    numbers = predictions if labels is None else model.predict_proba(X, offset=offset)
    columns = list(np.atleast_2d(numbers.T))
    sink = pa.BufferOutputStream()
    table = pa.table(columns, names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False, batch_size=8192))
    text = sink.getvalue()
    return len(numbers), text if labels is None else _with_first_cells(labels.take(predictions), text)


def _with_first_cells(cells: pa.Array, text: pa.Buffer) -> pa.Buffer:
    """A cell put before each line. Arrow's writer would quote every label, or none."""
    starts = np.r_[0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1].astype(np.int64)
    lines = pa.Array.from_buffers(cells.type, len(cells), [None, pa.py_buffer(starts), text])
    joined = pc.binary_join_element_wise(cells, lines, pa.scalar(b",", cells.type))
    return joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()]
