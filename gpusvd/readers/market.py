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
from gpusvd.readers.claims import require_backed

# The first line, the comments, and the line of sizes.
HEADER = re.compile(rb"(%.*\n)(?:\s*%.*\n)*\s*.*\n")
FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"ee")
ALL_DIGITS_ZERO = bytes.maketrans(b"123456789", b"000000000")
INDEX, NUMBER = rb"0+", rb"-?(0+\.?0*|\.0+)([eE]-?0+)?"


def read_market(path: Path, gaps: bool) -> Array:
    """A dense array or a sparse matrix, of floating-point numbers. With `gaps`, NaN is allowed."""
    from scipy.io import mminfo, mmread

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        # The reader crashes on a last line that ends in a space, so a line end is added.
        text = stream.read().removeprefix(codecs.BOM_UTF8) + b"\n"
    if not (found := HEADER.match(text)):
        raise ValueError("it does not start with %%MatrixMarket and a line of sizes")
    # Counts are often declared as integers and written as 1e+05 or 2.5.
    banner = re.sub(rb"(?i)\b(unsigned-)?integer\b", b"real", found[1])
    header, text = banner + text[found.end(1) : found.end()], text[found.end() :]
    size, _, entries, layout, field, symmetry = mminfo(io.BytesIO(header))
    # A value takes two characters at least, and may stand for its mirror image too.
    require_backed(8 * entries, lambda: len(text), 8)
    if gaps:
        text = re.sub(rb"(?i)(?<!\S)-?nan?(?!\S)", b"nan", text)
    text = re.sub(rb"\+(?<![\d.]\+)", b"", text.translate(FORTRAN_EXPONENTS))
    fields = [INDEX] * 2 * (layout == "coordinate")
    fields += [rb"(nan|" + NUMBER + rb")" if gaps else NUMBER] * {"pattern": 0, "complex": 2}.get(
        field, 1
    )
    _require_lines(text, fields, header.count(b"\n"))
    if layout == "array" and symmetry != "general":
        given = len(text.split()) // len(fields)
        if given != (wanted := size * (size + (-1 if "skew" in symmetry else 1)) // 2):
            raise ValueError(f"it has {given} of its {wanted} values")
    matrix = mmread(io.BytesIO(header + text), spmatrix=False)
    if layout == "coordinate" and symmetry != "general":
        _require_one_triangle(matrix)
    return matrix


def _require_lines(body: bytes, fields: list[bytes], lines_before: int) -> None:
    pattern = re.compile(rb"\s*(" + rb"[ \t]+".join(fields) + rb")?\s*")
    # With the digits all alike, millions of lines come down to a few forms.
    forms = set(io.BytesIO(body.translate(ALL_DIGITS_ZERO)))
    if bad := {form for form in forms if not pattern.fullmatch(form)}:
        lines = enumerate(io.BytesIO(body), lines_before + 1)
        number, line = next(pair for pair in lines if pair[1].translate(ALL_DIGITS_ZERO) in bad)
        indices = fields.count(INDEX)
        raise InputError(
            f"line {number} is {line.strip()[:60].decode(errors='replace')!r}, but the first line "
            f"calls for {indices} indices and {len(fields) - indices} finite values such as -1.5e3"
        )


def _require_one_triangle(matrix: Array) -> None:
    stored = matrix.nnz
    matrix.sum_duplicates()
    if matrix.nnz < stored:
        raise InputError(
            "its first line says that one triangle is stored, but entries are given twice; "
            "if it holds both triangles, end that line with 'general'"
        )
