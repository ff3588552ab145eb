"""Matrix Market files, through SciPy's reader.

That reader ends a number at the first character it does not expect and says nothing, so that
1,5 and 1D2 would both be 1. The text is looked over first.
"""

import codecs
import gzip
import io
import re
from pathlib import Path

from gpusvd.arrays import Array
from gpusvd.errors import InputError

HEADER = re.compile(rb"(?:\s*%.*\n)*")
NUMBER_BYTES = b"0123456789+-.eEdD \t\r\n"
FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"ee")


def read_market(path: Path) -> Array:
    """A dense array or a sparse matrix, of floating-point numbers."""
    from scipy.io import mmread

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        text = stream.read().removeprefix(codecs.BOM_UTF8)
    header = HEADER.match(text)
    if not (header and header.end()):
        raise ValueError("it does not start with %%MatrixMarket")
    banner, rest = header[0].split(b"\n", 1)
    text = text[header.end() :]
    _require_numbers(text, header[0].count(b"\n"))
    # Counts are often declared as integers and written as 1e+05 or 2.5.
    banner = re.sub(rb"(?i)\b(unsigned-)?integer\b", b"real", banner)
    text = b"\n".join([banner, rest + text.translate(FORTRAN_EXPONENTS)])
    matrix = mmread(io.BytesIO(text), spmatrix=False)
    if b"general" not in banner.lower() and hasattr(matrix, "nnz"):
        stored = matrix.nnz
        matrix.sum_duplicates()
        if matrix.nnz < stored:
            raise InputError(
                "its first line says that one triangle is stored, but entries are given twice; "
                "if it holds both triangles, end that line with 'general'"
            )
    return matrix


def _require_numbers(body: bytes, lines_before: int) -> None:
    if strays := body.translate(None, NUMBER_BYTES):
        at = body.index(strays[:1])
        line = body[body.rfind(b"\n", 0, at) + 1 : at + 60].splitlines()[0]
        number = lines_before + body.count(b"\n", 0, at) + 1
        raise InputError(
            f"line {number} is {line.decode(errors='replace')!r}; only finite numbers with decimal "
            "points may stand there"
        )
