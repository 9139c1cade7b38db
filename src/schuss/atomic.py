"""Output files that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well. Otherwise the old one stays whole.

    A link is followed, and the old file's permissions are kept. A device or a pipe is written directly.
    """
    if _is_stream(path):
        with open(path, "ab") as stream:
            yield stream
        return
    with _draft_of(path) as (file, target):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        os.replace(file.name, target)


def write_text(path: FilePath, text: str) -> None:
    """Replace a file with this text, in UTF-8."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def check_writable(path: FilePath) -> None:
    """Raise now the OSError that writing would raise after a long job."""
    if not _is_stream(path):
        with _draft_of(path):
            pass


def _is_stream(path: FilePath) -> bool:
    # /dev/stdout may lead to a file, which the shell has opened to append to.
    descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return os.path.exists(path) and (descriptor or not (os.path.isfile(path) or os.path.isdir(path)))


@contextmanager
def _draft_of(path: FilePath) -> Iterator[tuple[BinaryIO, str]]:
    """A new file beside the target, and the target. Errors name the path that the user gave."""
    target = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    draft = os.path.join(os.path.dirname(target), f".schuss-{os.urandom(6).hex()}.tmp")
    try:
        exists = os.path.exists(target)
        if os.path.isdir(target) or (exists and not os.access(target, os.W_OK)):
            code = errno.EISDIR if os.path.isdir(target) else errno.EACCES
            raise OSError(code, os.strerror(code), draft)
        with open(draft, "xb") as file:
            if exists:
                with suppress(OSError):  # some file systems have no permissions
                    shutil.copymode(target, draft)
            yield file, target
    except OSError as error:
        unnamed_write = error.filename is None and error.strerror == os.strerror(error.errno or 0)
        if error.filename == draft or unnamed_write:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            os.unlink(draft)
