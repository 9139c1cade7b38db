"""Files, parsed once into chunks with typed columns."""

import os
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.data.files.delimited import RowError, TextFile
from schuss.data.files.formats import File, Findings, ParquetFile, Request
from schuss.data.files.libsvm import LibsvmFile, is_libsvm
from schuss.data.files.streams import ZIP, Input, end_of_lines
from schuss.data.files.styles import all_agree
from schuss.data.large.parts import LocalParts, Parts, in_threads
from schuss.data.large.spill import Store
from schuss.data.notes import quoted
from schuss.data.tables.chunks import Chunk, Text
from schuss.limits import MAX_ROW_BYTES

Progress = Callable[[int, int], None]
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def open_file(
    source: Input, separator: str | None, header: bool, known: Collection[str], sheet: str | None
) -> File:
    """A file's table, in the format that its content shows. Its header should have a `known` name."""
    start = source.start(8)
    if start.startswith(b"PAR1") and not start[4:].isalnum() and start[4:5] not in b",;\t| \r\n":
        return ParquetFile(source)
    notes: list[str] = []
    if start.startswith(_OLD_EXCEL) or (start.startswith(ZIP) and _is_workbook(source)):
        from schuss.data.files.sheets import sheet_as_text

        (source, notes), separator = sheet_as_text(source, sheet, known), ","
    head = _head(source)
    if head[:1000].count(b"\0") > len(head[:1000]) // 8:
        raise source.undecodable(source.name)
    if separator is None and is_libsvm(head):
        return LibsvmFile(source, head)
    file = TextFile(source, head, separator, header, known)
    file.notes = [*notes, *file.notes]
    return file


def _is_workbook(source: Input) -> bool:
    with source.raw() as raw:
        try:
            return not {"[Content_Types].xml", "content.xml"}.isdisjoint(zipfile.ZipFile(raw).namelist())
        except zipfile.BadZipFile:
            return False


def _head(source: Input) -> bytes:
    """The first whole lines: enough to hold a title, a header and some rows."""
    size = 1 << 16
    while len(head := source.text_at(0, size)) == size:
        if max(head.count(b"\n"), head.count(b"\r")) >= (50 if size < 1 << 20 else 3):
            return head[: end_of_lines(head)]
        if size > MAX_ROW_BYTES:
            raise ValueError(
                f"{source.name} starts with rows of over {MAX_ROW_BYTES // 10**6} MB. Is it a table?"
            )
        size *= 4
    return head


@dataclass(frozen=True)
class Roles:
    """The columns that are no features."""

    target: str | None = None
    weight: str | None = None
    exposure: str | None = None
    features: Collection[str] = ()  # of these, the ones that a given model takes as features too

    def assign(self, chunk: Chunk) -> Chunk:
        """Move these columns to their places in the chunk."""
        columns = chunk.columns
        if self.target is not None:
            chunk.target = columns[self.target].copy()
        if self.weight is not None:
            chunk.weight = self._numbers(chunk, self.weight)
        if self.exposure is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                chunk.offset = np.log(self._numbers(chunk, self.exposure))
        taken = {self.target, self.weight, self.exposure}.difference(self.features)
        chunk.columns = {name: column for name, column in columns.items() if name not in taken}
        chunk.pack()
        return chunk

    @staticmethod
    def _numbers(chunk: Chunk, name: str) -> Any:
        column = chunk.columns[name]
        if not isinstance(column, Text):
            return column.values.astype(float)
        if chunk.findings.evidence:  # a text file, whose evidence will name the word
            return np.full(chunk.rows, np.nan)
        raise ValueError(f"Column {quoted(name)} must hold numbers, but holds text.")


@dataclass(frozen=True)
class Reader:
    """Reads files here within a budget of memory, or else on a cluster's workers."""

    files: Sequence[File]
    room: int
    threads: int
    client: Any = None
    progress: Progress | None = None

    def read(self, requests: list[Request], roles: Roles) -> tuple[Parts, Findings, dict[str, Any]]:
        """The chunks, what was noticed, and each text column's style.

        Each chunk is typed on its own cells. In the rare case that all rows together say otherwise, such
        as a column of codes whose first thousands look like numbers, the text is parsed a second time.
        """
        chunks, findings = self._read(requests, roles)
        separator = next((file.separator for file in self.files if file.separator), "")
        styles = requests[0].rules.decide(findings.evidence, separator, final=True)
        if not all_agree(findings.evidence, styles):
            del chunks
            chunks, _ = self._read([replace(request, styles=styles) for request in requests], roles)
        return chunks, findings, styles

    def _read(self, requests: list[Request], roles: Roles) -> tuple[Parts, Findings]:
        if self.client is None:
            return self._read_here(requests, roles)
        from schuss.data.large.cluster import ClusterParts

        if local := [file.name for file in self.files if file.path is None]:
            raise ValueError(
                f"A cluster's workers read text and Parquet files by path, and cannot read {local[0]}. "
                "Save it as CSV, or leave out the scheduler."
            )
        total = sum(file.size for file in self.files)
        size = min(
            256 << 20, max(requests[0].cells * 8, total // (4 * max(1, sum(self.client.nthreads().values()))))
        )
        pairs = list(zip(self.files, requests, strict=True))
        try:
            tasks = [
                partial(_read_span, *pair, roles, span) for pair in pairs for span in pair[0].spans(size)
            ]
            return ClusterParts.load(self.client, tasks)
        except RowError:  # a span may have begun inside a cell with line breaks
            return ClusterParts.load(self.client, [partial(_read_span, *pair, roles, None) for pair in pairs])

    def _read_here(self, requests: list[Request], roles: Roles) -> tuple[Parts, Findings]:
        store, total = Store(self.room), sum(file.size for file in self.files)

        def jobs() -> Iterator[tuple[Callable[[], Chunk], int]]:
            done = 0
            for file, request in zip(self.files, requests, strict=True):
                yield from ((job, done + progress) for job, progress in file.jobs(request))
                done += file.size

        def run(job: tuple[Callable[[], Chunk], int]) -> tuple[Any, int, Findings, int]:
            chunk = roles.assign(job[0]())
            findings, chunk.findings = chunk.findings, None
            return store.keep(chunk), chunk.rows, findings, job[1]

        findings = Findings()

        def chunks() -> Iterator[tuple[Any, int]]:
            nonlocal findings
            for kept, rows, found, done in in_threads(run, jobs(), self.threads):
                findings += found
                if self.progress:
                    self.progress(done, total)
                yield kept, rows

        parts = LocalParts.of(chunks(), store, self.threads)
        pa.default_memory_pool().release_unused()
        return parts, findings


def _read_span(file: File, request: Request, roles: Roles, span: Any) -> list[Chunk]:
    if not os.path.exists(str(file.path)):
        raise FileNotFoundError(
            f"A worker finds no file at {file.path}. All workers must see it at that path."
        )
    return [roles.assign(job()) for job, _ in file.jobs(request, span)]
