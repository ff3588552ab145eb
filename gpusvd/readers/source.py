"""The text of a file or a pipe, whatever its compression and encoding."""

import codecs
import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from gpusvd.errors import InputError
from gpusvd.readers.scratch import Scratch

STANDARD_INPUT = Path("-")
GZIP_MAGIC = b"\x1f\x8b"
HEAD_BYTES = 1 << 20
# A table has too few letters to tell one code page from another, so only the commonest is offered.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# A quotation that is open for longer is a stray mark.
MOST_QUOTED_LINES = 1000


def opener(path: Path) -> Callable[[], BinaryIO]:
    """A function that opens the file. A pipe can be read only once, so it is copied first."""
    if path != STANDARD_INPUT and path.is_file():
        return lambda: path.open("rb")
    copy = Scratch()
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
    return copy.open


class Source:
    """Text that can be gone through several times."""

    def __init__(self, open_file: Callable[[], BinaryIO], encoding: str | None) -> None:
        self._open_file = open_file
        with open_file() as file:
            self.is_gzipped = file.read(2) == GZIP_MAGIC
            self._size = file.seek(0, io.SEEK_END)
        with self._bytes() as (stream, _):
            head = stream.read(HEAD_BYTES)
        self.encoding = _codec(encoding or _encoding_of(head))
        # Binary streams end their lines only at line feeds.
        self._is_plain = self.encoding == "utf-8" and not re.search(rb"\r[^\n]", head)

    def notes(self) -> list[str]:
        """What there is to say beyond that it is UTF-8."""
        return ["gzip"] * self.is_gzipped + [f"{self.encoding} text"] * (self.encoding != "utf-8")

    def lines(self) -> Generator[str]:
        """Each line, with its end."""
        with self._bytes() as (stream, _), self._decoded(stream) as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text

    def pieces(self, skip: int, size: int) -> Generator[tuple[bytes, float]]:
        """Whole rows as UTF-8, about `size` bytes at a time, with the share of the file so far."""
        with (
            self._bytes() as (binary, file),
            nullcontext(binary) if self._is_plain else self._decoded(binary) as stream,
        ):
            for _ in islice(stream, skip):
                pass
            while piece := _whole_rows(stream, size):
                yield piece, min(file.tell() / self._size, 1)

    def _decoded(self, stream: IO[bytes]) -> IO[Any]:
        return io.TextIOWrapper(stream, self.encoding, newline="")

    @contextmanager
    def _bytes(self) -> Iterator[tuple[Any, BinaryIO]]:
        """The bytes of the text, and the file that they come from."""
        try:
            with self._open_file() as file:
                yield gzip.GzipFile(fileobj=file, mode="rb") if self.is_gzipped else file, file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"it is not a whole gzip file ({error})") from error
        except UnicodeError as error:
            raise InputError(not_in(self.encoding)) from error


def not_in(encoding: str) -> str:
    """The message for bytes that cannot be decoded."""
    return f"it is not {encoding} text throughout; if it is a text table, pass --encoding"


def _encoding_of(head: bytes) -> str:
    import chardet

    found = chardet.detect(head, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS)["encoding"]
    # ASCII may have other letters further on, and a few control codes pass for binary data.
    return "utf-8" if found in (None, "ascii") else found


def _codec(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError, UnicodeError:
        raise InputError(f"--encoding must be a name such as cp1252, not {name!r}") from None


def _whole_rows(stream: IO[Any], size: int) -> bytes:
    """At least `size` characters, up to the end of a line that is not inside a quotation."""
    lines = [_utf8(stream.read(size) + stream.readline())]
    is_open = has_open_quote(lines[0])
    while is_open and len(lines) <= MOST_QUOTED_LINES and (line := _utf8(stream.readline())):
        lines.append(line)
        is_open ^= has_open_quote(line)
    return b"".join(lines)


def has_open_quote(text: bytes) -> bool:
    """Whether there is an odd number of quotation marks."""
    # To find is much faster than to count, and NumPy counts faster than `bytes` does.
    return b'"' in text and bool(np.count_nonzero(np.frombuffer(text, np.uint8) == ord('"')) % 2)


def _utf8(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
