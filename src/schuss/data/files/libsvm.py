"""LIBSVM files: a label and then index:value pairs on each line."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from schuss.aliases import Array
from schuss.data.files.formats import Findings, Job, Request, StoredFile
from schuss.data.files.streams import Input, Piece, Span, cut, end_of_lines, spans, squeeze
from schuss.data.notes import quoted
from schuss.data.tables.chunks import Chunk, Numbers, floats
from schuss.limits import MAX_TERMS

LABEL = "label"
_PASSED_OVER = re.compile(rb"#[^\r\n]*|[ \t]qid:\d+")
_ROW = re.compile(rb"(?m)(?:^|(?<=\r))[ \t]*([^\s#][^\r\n#]*)")
_PAIRS = re.compile(rb"[-+.,\deE]+(?:[ \t]+(?:qid|\d+):[^\s:]+)*\s*")
_NUMBER = rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"


def is_libsvm(head: bytes) -> bool:
    """Whether the first lines of a text are those of a LIBSVM file."""
    rows = (found[1] for found in islice(_ROW.finditer(head.removeprefix(codecs.BOM_UTF8)), 100))
    for row in rows:
        if not _PAIRS.fullmatch(row):
            return False
        if b":" in row:
            return True
    return False


@dataclass(frozen=True)
class _Lines:
    source: Input
    offset: int
    size: int

    def __call__(self, row: int) -> str:
        rows = _ROW.finditer(self.source.text_at(self.offset, self.size))
        return self.source.place(self.offset + next((found.start() for found in islice(rows, row, None)), 0))


class LibsvmFile(StoredFile):
    """Its chunks hold a CSR matrix whose column numbers are the file's indices."""

    def __init__(self, source: Input, head: bytes) -> None:
        super().__init__(source)
        self.names = [LABEL]
        self._start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)

    def spans(self, size: int) -> list[Any]:
        return spans(self.source, self._start, size)

    def jobs(self, request: Request, span: Any = None) -> Iterator[Job]:
        for piece in cut(self.source, span or Span(self._start), 4 * request.cells, end_of_lines):
            yield partial(self._chunk, piece), piece.progress

    def _chunk(self, piece: Piece) -> Chunk:
        origin = _Lines(self.source, piece.offset, len(piece.data))
        try:
            labels, starts, indices, values = _parse(piece.data)
        except ValueError:
            raise self._first_fault(piece) from None
        least, greatest = int(indices.min(initial=1)), int(indices.max(initial=0))
        matrix = sp.csr_array((values, indices, starts), shape=(len(labels), greatest + 1))
        if not matrix.has_canonical_format:
            matrix.sum_duplicates()
            if matrix.nnz < len(values):
                raise self._first_fault(piece)
        findings = Findings(indices=(least, greatest))
        return Chunk(len(labels), {LABEL: Numbers(labels)}, matrix, origin=origin, findings=findings)

    def _first_fault(self, piece: Piece) -> ValueError:
        for found in _ROW.finditer(piece.data):
            if fault := _fault(_PASSED_OVER.sub(b"", found[1]).replace(b"\t", b" ").split(b" ")):
                return ValueError(f"The row at {self.source.place(piece.offset + found.start())} {fault}.")
        return ValueError(f"The rows from {self.source.place(piece.offset)} are not in LIBSVM's format.")


def _fault(words: list[bytes]) -> str | None:
    label, *pairs = filter(None, words)
    if not re.fullmatch(_NUMBER, label) or not np.isfinite(float(label)):
        return f"starts with {quoted(label.decode(errors='replace'))}, which is not a number"
    seen = set()
    for pair in pairs:
        found = re.fullmatch(rb"(%s):(%s)" % (_NUMBER, _NUMBER), pair)
        if not found or not np.isfinite(float(found[2])) or float(found[1]) != abs(np.floor(float(found[1]))):
            return f"has {quoted(pair.decode(errors='replace'))}, which is not a pair such as 3:0.5"
        if float(found[1]) > MAX_TERMS:
            return f"has the index {quoted(found[1].decode())}, and the limit is {MAX_TERMS:,}"
        if float(found[1]) in seen:
            return f"has the index {found[1].decode()} twice"
        seen.add(float(found[1]))
    return None


def _parse(data: bytes) -> tuple[Array, Array, Array, Array]:
    """Labels, row starts, indices and values. All the words are converted by one cast."""
    if b"#" in data or b"q" in data:
        data = _PASSED_OVER.sub(b"", data)
    text = np.frombuffer(squeeze(data.replace(b"\r", b"\n")) + b"\n", np.uint8)
    is_mark = (text == ord(" ")) | (text == ord(":")) | (text == ord("\n"))
    marks = np.flatnonzero(is_mark)
    after = text[marks]
    before = np.append(np.uint8(ord("\n")), after[:-1])
    ends = (marks - np.arange(len(marks))).astype(np.int32)  # once the marks are taken out
    blank = (np.diff(ends, prepend=0) == 0) & (before == ord("\n")) & (after == ord("\n"))
    if blank.any():
        before, after, ends = before[~blank], after[~blank], ends[~blank]
    offsets = np.append(np.int32(0), ends)
    words = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(text[~is_mark]))
    numbers = floats(words)
    is_index = before == ord(" ")
    if (is_index != (after == ord(":"))).any() or not np.isfinite(numbers).all():
        raise ValueError
    places, rows = np.flatnonzero(is_index), np.flatnonzero(before == ord("\n"))
    indices = numbers[places]
    if ((indices < 0) | (indices > MAX_TERMS) | (indices != np.floor(indices))).any():
        raise ValueError
    starts = (np.append(rows, len(numbers)) - np.arange(len(rows) + 1)) // 2
    return numbers[rows], starts.astype(np.int32), indices.astype(np.int32), numbers[places + 1]
