"""Reading a file whole, and writing one so that it is never seen half-written."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescoring.errors import InputError

STANDARD_INPUT = Path("-")


def read_bytes(path: Path) -> bytes:
    """The content of a file, or of standard input for `-`; a `.gz` file is unpacked."""
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
        if path.suffix.lower() == ".gz":
            data = gzip.decompress(data)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is truncated or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if not data or data.isspace():
        raise InputError(f"{path}: the file is empty")
    return data


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None


def format_suffix(path: Path) -> str:
    """`.slf` for `a.b.SLF` and for `a.b.slf.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def recording_id(path: Path) -> str:
    """The file's name less its format's suffix: `027.30M.slf.gz` gives `027.30M`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path` to write, which takes its name only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
