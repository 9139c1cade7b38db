"""Memory up to a budget, and a temporary file for the rest."""

import io
import mmap
import os
import pickle
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

_ALIGNMENT = 64
_LEAST_MEMORY = 10_000
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
# A container's limit and its use, under the two versions of Linux's control groups.
_CONTROL_FILES = [("memory.max", "memory.stat"), ("memory/memory.limit_in_bytes", "memory/memory.stat")]


def memory_budget(memory: int | str | None) -> int:
    """Bytes, from a number or a text such as "500MB". By default, most of what is available."""
    if memory is None:
        return max(_LEAST_MEMORY, int(0.8 * available_memory()))
    size = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) ?([kmgt]?)(i?)b?", str(memory).strip().lower())
    budget = int(float(size[1]) * (1024 if size[3] else 1000) ** _UNITS[size[2]]) if size else 0
    if budget < _LEAST_MEMORY:
        raise ValueError(f"memory must be a size such as 500MB or 2GB, not {memory!r}.")
    return budget


def available_memory(control: Path = Path("/sys/fs/cgroup"), groups: Path = Path("/proc/self/cgroup")) -> int:
    """The bytes that this process may still take, within a container's or a batch job's limit."""
    import psutil

    available = int(psutil.virtual_memory().available)
    folders = [control]
    with suppress(OSError):
        if own := re.search(r"^0::/(.+)$", groups.read_text(), re.MULTILINE):
            folders += [control / part for part in (Path(own[1]), *Path(own[1]).parents)]
    for folder in folders:
        for limit, usage in _CONTROL_FILES:
            with suppress(OSError, ValueError):  # no such file, or the limit is "max"
                used = re.search(r"^(?:anon|rss) (\d+)", (folder / usage).read_text(), re.MULTILINE)
                available = min(available, int((folder / limit).read_text()) - (int(used[1]) if used else 0))
    return available


@contextmanager
def disk_errors() -> Iterator[None]:
    """Explain a failure to write a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
            "Free some space, set TMPDIR to another disk, or allow more memory",
        ) from error


class TemporaryBytes:
    """A file that only this user can read. It has no name, so the system removes it however we end."""

    def __init__(self) -> None:
        with disk_errors():
            self._file = tempfile.TemporaryFile(prefix="schuss-", buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        weakref.finalize(self, self._file.close)
        _OPEN_FILES[os.getpid(), id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _still_open, ((os.getpid(), id(self)),)  # a spilled chunk refers to the file that it came from

    def write(self, *parts: Any) -> int:
        """Append the parts, and return where they start."""
        with self._lock:
            start = self._file.seek(self.size)
            for part in parts:
                rest = memoryview(part)
                while rest.nbytes:
                    rest = rest[self._file.write(rest) :]
            self.size = self._file.tell()
            return start

    def view(self, start: int, size: int) -> memoryview:
        """These bytes, mapped for as long as the view lives."""
        slack = start % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._file.fileno(), size + slack, access=mmap.ACCESS_COPY, offset=start - slack)
        if hasattr(mmap, "MADV_WILLNEED"):
            mapped.madvise(mmap.MADV_WILLNEED)  # the disk starts on it now
        return memoryview(mapped)[slack:]

    def reader(self) -> io.BufferedReader:
        """A stream of the bytes, with a position of its own."""
        return io.BufferedReader(_Reader(self))


_OPEN_FILES: weakref.WeakValueDictionary[tuple[int, int], TemporaryBytes] = weakref.WeakValueDictionary()


def _still_open(key: tuple[int, int]) -> TemporaryBytes:
    if key not in _OPEN_FILES:
        raise ValueError("Standard input and spreadsheets cannot be read in another process. Use a CSV file.")
    return _OPEN_FILES[key]


class _Reader(io.RawIOBase):
    def __init__(self, content: TemporaryBytes) -> None:
        self._content, self._position = content, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._content.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._content.size - self._position))
        if size:
            buffer[:size] = self._content.view(self._position, size)
        self._position += size
        return size


class Spilled(NamedTuple):
    """An object whose arrays lie in a temporary file of this process's own making."""

    file: TemporaryBytes
    skeleton: bytes
    start: int
    sizes: list[int]

    def load(self) -> Any:
        """The object, with its arrays mapped from the file."""
        total = sum(map(_padded, self.sizes))
        view, buffers = self.file.view(self.start, total) if total else memoryview(bytearray()), []
        for size in self.sizes:
            buffers.append(view[:size])
            view = view[_padded(size) :]
        return pickle.loads(self.skeleton, buffers=buffers)


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


class Store:
    """Keeps objects in memory while they fit in `room` bytes, and spills the rest."""

    def __init__(self, room: int, taken: int = 0) -> None:
        self.room, self.bytes = room, taken
        self._file: TemporaryBytes | None = None
        self._lock = threading.Lock()

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def keep(self, item: Any) -> Any:
        """The item itself, or a `Spilled` one."""
        if isinstance(item, Spilled):
            return item
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        views = [buffer.raw() for buffer in buffers]
        with self._lock:
            self.bytes += sum(view.nbytes for view in views)
            if self.bytes <= self.room:
                return item
            file = self._file = self._file or TemporaryBytes()
        with disk_errors():
            start = file.write(*(part for view in views for part in (view, bytes(-view.nbytes % _ALIGNMENT))))
        return Spilled(file, skeleton, start, [view.nbytes for view in views])


def fetch(kept: Any) -> Any:
    """The item that `Store.keep` was given."""
    return kept.load() if isinstance(kept, Spilled) else kept
