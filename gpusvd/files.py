"""Write files so that a failure leaves neither half of one nor a damaged earlier version."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

Writer = Callable[[BinaryIO], object]


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file beside `path` that replaces it once it is complete."""
    with _replacing() as begin, begin(path) as stream:
        yield stream


def write_together(folder: Path, writers: Mapping[str, Writer]) -> None:
    """Write these files into a folder, replacing none until all are complete."""
    folder.mkdir(parents=True, exist_ok=True)
    with _replacing() as begin:
        for name, write in writers.items():
            with begin(folder / name) as stream:
                write(stream)


@contextmanager
def _replacing() -> Iterator[Callable[[str | os.PathLike[str]], AbstractContextManager[BinaryIO]]]:
    partials: dict[Path, str | os.PathLike[str]] = {}

    @contextmanager
    def begin(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
        target = Path(path)
        if target.exists() and not target.is_file():  # a pipe or a device must stay what it is
            with naming(path), target.open("wb") as stream:
                yield stream
            return
        partial = target.resolve().with_name(f".gpusvd-{os.urandom(6).hex()}.part")
        partials[partial] = path
        with naming(path), partial.open("xb") as stream:
            if target.exists():
                with suppress(PermissionError):  # some file systems have no modes
                    partial.chmod(target.stat().st_mode & 0o777)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())

    try:
        yield begin
        for partial, path in partials.items():
            with naming(path):
                partial.replace(Path(path).resolve())
    finally:
        for partial in partials:
            if partial.exists():
                partial.unlink()


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Have an `OSError` name this path, rather than a temporary one or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
