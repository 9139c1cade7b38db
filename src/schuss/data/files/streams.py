"""Files and standard input as bytes: found, unpacked, decoded and cut into pieces of whole lines."""

import bz2
import codecs
import glob
import gzip
import hashlib
import io
import lzma
import os
import shutil
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from schuss.data.large.spill import TemporaryBytes, disk_errors
from schuss.data.notes import listed
from schuss.limits import MAX_ROW_BYTES

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.input_stream(raw, compression="zstd"),
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
ZIP = b"PK\x03\x04"
_DAMAGE = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
    RuntimeError,
)


class Span(NamedTuple):
    """The lines of a file that start at or after byte `start`, and before byte `stop`."""

    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Input:
    """A file that can be read again and again. What came through a pipe is held in `content`."""

    name: str
    path: str | None = None
    content: TemporaryBytes | None = None
    encoding: str | None = None
    stamp: tuple[int, int] = (0, 0)  # size and time of change

    def raw(self) -> Any:
        """The bytes as they are stored."""
        return self.content.reader() if self.content else open(str(self.path), "rb")

    def start(self, size: int) -> bytes:
        """The first stored bytes."""
        with self.raw() as raw:
            return bytes(raw.read(size))

    @property
    def seekable_text(self) -> bool:
        """Whether a byte of the text is the same byte of the file."""
        packed = self.start(8).startswith((*_UNPACKERS, ZIP, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return not packed and self.encoding is None

    @contextmanager
    def open(self) -> Iterator[tuple[Any, Callable[[], int]]]:
        """The content in UTF-8, and a function that tells how many stored bytes have been read."""
        start = self.start(8)
        with ExitStack() as stack:
            stream = raw = stack.enter_context(self.raw())
            try:
                if start.startswith(ZIP):
                    stream = stack.enter_context(self._only_member(zipfile.ZipFile(raw)))
                elif unpack := next((f for magic, f in _UNPACKERS.items() if start.startswith(magic)), None):
                    stream = stack.enter_context(unpack(raw))
                wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                if encoding := self.encoding or ("utf-16" if wide else None):
                    stream = _Recoded(io.TextIOWrapper(stream, encoding, newline=""))
                yield stream, raw.tell
            except UnicodeError as error:
                raise self.undecodable(self.name) from error
            except _DAMAGE as error:
                self.check_unchanged()
                raise ValueError(f"{self.name} is damaged or cut short: {error}") from error

    def _only_member(self, archive: zipfile.ZipFile) -> Any:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if name.rpartition("/")[2][:1] not in ("", ".")]
        if len(names) != 1:
            raise ValueError(
                f"{self.name} holds {len(names)} files ({listed(names)}). Unpack the one to read."
            )
        return archive.open(names[0])

    def undecodable(self, place: str) -> ValueError:
        """The error for bytes that are not text in this file's encoding."""
        return ValueError(
            f"{place} is not {self.encoding or 'UTF-8'} text. Name its encoding, for example with "
            "--encoding cp1252 (encoding= in Python), which is what Excel writes on Windows."
        )

    def check_unchanged(self) -> None:
        """Refuse to go on if the file is not as it was when it was opened."""
        if self.path is not None and (not os.path.exists(self.path) or _stamp(self.path) != self.stamp):
            raise ValueError(f"{self.name} changed while it was in use. Run again once nothing writes to it.")

    def digest(self) -> bytes:
        """A hash of the stored bytes."""
        digest = hashlib.sha256()
        with self.raw() as raw:
            while data := raw.read(1 << 20):
                digest.update(data)
        return digest.digest()

    def line_at(self, offset: int) -> int:
        """The number of the line that holds this byte of the text."""
        line = 1
        with self.open() as (stream, _):
            last = b""
            while offset > 0 and (data := stream.read(min(offset, 1 << 22))):
                line += data.count(b"\n") + data.count(b"\r") - (last + data).count(b"\r\n")
                offset, last = offset - len(data), data[-1:].replace(b"\n", b"")
        return line

    def place(self, offset: int) -> str:
        """That line, for a message."""
        return f"line {self.line_at(offset)} of {self.name}"

    def text_at(self, offset: int, size: int) -> bytes:
        """These bytes of the text, read again."""
        with self.open() as (stream, _):
            _skip(stream, offset, self.seekable_text)
            return bytes(_read(stream, size, b""))


class _Recoded(io.RawIOBase):
    """A stream of text as UTF-8."""

    def __init__(self, text: Any) -> None:
        self._text, self._ready = text, memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._ready = self._ready or memoryview(self._text.read(1 << 20).encode())
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def find_inputs(paths: list[Any], encoding: str | None) -> list[Input]:
    """The files that these paths and patterns name. "-" is standard input."""
    try:
        encoding = None if encoding is None or codecs.lookup(encoding).name.startswith("utf-8") else encoding
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Examples are cp1252, latin-1 and utf-16.") from None
    inputs = []
    for path in paths:
        if hasattr(path, "read"):
            inputs.append(_copied(str(getattr(path, "name", "the input")), path, encoding))
        elif path == "-":
            inputs.append(_copied("standard input", sys.stdin.buffer, encoding))
        else:
            inputs += [_opened(name, encoding) for name in _expand(os.fsdecode(path))]
    return inputs


def _expand(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):  # as Spark and Dask write a table
        names = [
            name for name in glob.glob(os.path.join(glob.escape(pattern), "[!_]*")) if os.path.isfile(name)
        ]
    else:
        names = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not names:
        raise FileNotFoundError(f"No file matches {pattern}.")
    return sorted(names)


def _opened(name: str, encoding: str | None) -> Input:
    if stat.S_ISREG(os.stat(name).st_mode) and not name.startswith("/dev/std"):
        return Input(name, os.path.abspath(name), None, encoding, _stamp(name))
    with open(name, "rb") as pipe:
        return _copied(name, pipe, encoding)


def _copied(name: str, stream: Any, encoding: str | None) -> Input:
    if isinstance(stream, io.TextIOBase):
        stream, encoding = _Recoded(stream), None
    content = TemporaryBytes()
    with disk_errors():
        shutil.copyfileobj(stream, content, 1 << 20)
    return Input(name, None, content, encoding, (content.size, 0))


class Piece(NamedTuple):
    """Whole rows of a text file, from byte `offset` of its text."""

    data: bytes
    offset: int
    last: bool  # of the file
    progress: int  # stored bytes read so far


def cut(source: Input, span: Span, size: int, end_of_rows: Callable[[bytes], int]) -> Iterator[Piece]:
    """The text in pieces of about `size` bytes. `end_of_rows` says how many bytes make whole rows."""
    with source.open() as (stream, tell):
        offset = span.start
        carried = b""
        _skip(stream, offset, source.seekable_text)
        while True:
            wanted = max(size, len(carried))
            if span.stop is not None:
                wanted = min(wanted, span.stop - offset - len(carried))
            data = _read(stream, len(carried) + wanted, carried)
            if len(data) < len(carried) + wanted or not wanted:
                yield Piece(data, offset, span.stop is None, tell())
                return
            end = end_of_rows(data)
            carried = data[end:]
            if end:
                del data[end:]
                yield Piece(data, offset, False, tell())
            elif len(data) > MAX_ROW_BYTES:
                raise ValueError(
                    f"The row at {source.place(offset)} is over {MAX_ROW_BYTES // 10**6} MB long. "
                    "Is a quote left open?"
                )
            offset += end


def _skip(stream: Any, offset: int, seekable: bool) -> None:
    if seekable:
        stream.seek(offset)
    while not seekable and offset > 0 and (data := stream.read(min(offset, 1 << 22))):
        offset -= len(data)


def _read(stream: Any, size: int, start: bytes) -> Any:
    """A bytearray of `start` and then the stream: `size` bytes, unless the stream ends first."""
    data, filled = bytearray(size), len(start)
    data[:filled] = start
    while filled < size and (more := stream.readinto(memoryview(data)[filled:])):
        filled += more
    del data[filled:]
    return data


def end_of_lines(data: bytes, stop: int | None = None) -> int:
    """Where the last whole line before `stop` ends."""
    newline = data.rfind(b"\n", 0, stop)
    return max(newline, data.rfind(b"\r", newline + 1, stop)) + 1


def spans(source: Input, start: int, size: int) -> list[Span]:
    """Runs of whole lines of about `size` bytes, for workers to read. A packed file is one run."""
    edges = [start]
    if source.seekable_text:
        with source.raw() as raw:
            for guess in range(start + size, source.stamp[0] - size // 2, size):
                raw.seek(guess)
                if (end := end_of_lines(raw.read(min(size // 2, 1 << 16)))) and guess + end > edges[-1]:
                    edges.append(guess + end)
    return [Span(*ends) for ends in zip(edges, [*edges[1:], None], strict=True)]


def squeeze(data: bytes) -> bytes:
    """Lines with one space for each run of spaces and tabs, and none at either end."""
    text = np.frombuffer(b"\n" + data.replace(b"\t", b" ") + b"\n", np.uint8)
    for ahead in (1, -1):
        neighbour = np.roll(text, -ahead)
        idle = (text == ord(" ")) & (
            (neighbour == ord(" ")) | (neighbour == ord("\n")) | (neighbour == ord("\r"))
        )
        text = text[~idle] if idle.any() else text
    return text[1:-1].tobytes()
