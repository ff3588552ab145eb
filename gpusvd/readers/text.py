"""The columns of delimited text, parsed a piece at a time on all cores."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.progress import progress
from gpusvd.readers.cells import Kind, Tally
from gpusvd.readers.columns import Columns, Misjudged, Wanted
from gpusvd.readers.layout import find_layout
from gpusvd.readers.pieces import BadRow, Parser, Piece
from gpusvd.readers.rows import Row
from gpusvd.readers.selection import Selection
from gpusvd.readers.source import Source
from gpusvd.readers.spool import Spool
from gpusvd_kernels.pool import cpu_count

# A piece should stay in a core's cache while it is parsed.
LEAST_PIECE_BYTES, MOST_PIECE_BYTES = 1 << 16, 1 << 20
# What a thread may hold, in pieces: the text, Arrow's index of it, and the numbers in two forms.
PIECES_HELD = 16
# How far to read on after a word, to see whether its column is one of words.
LEAST_SURVEY_PIECES = 64


class TextColumns(Columns):
    """Each column's kind is judged from the first rows, and confirmed by the rest."""

    def __init__(self, name: str, source: Source, given: Selection, budget: float) -> None:
        self.name, self.source, self.budget = name, source, budget
        self.is_transposed = given.transpose
        with closing(source.lines()) as lines:
            self.layout = layout = find_layout(lines, given)
        self.header, self.width, self.notation = layout.header, layout.width, layout.notation
        self.notes = [*source.notes(), *layout.notes()]
        self._kinds: dict[int, Kind] = {}
        #: The columns that a whole pass has found to be mostly numbers.
        self._confirmed: set[int] = set()

    def head(self, index: int) -> list[str]:
        return [row[index] for row in self.layout.sample]

    def kind(self, index: int) -> Kind:
        if index not in self._kinds:
            self._kinds[index] = Tally(self.notation.missing).add(self.head(index)).kind
        return self._kinds[index]

    def read(self, wanted: Wanted) -> tuple[Array, list[Iterable[str]]]:
        spool = Spool(len(wanted.numbers), len(wanted.texts), self.budget / 2)
        comments, blanks, text_rows = 0, 0, list[Row]()
        with closing(self._watched(wanted)) as pieces:
            for piece in pieces:
                spool.add(piece)
                comments, blanks = comments + piece.comments, blanks + piece.blanks
                text_rows += piece.text_rows
        self.text_rows = _by_name(text_rows, wanted)
        self.description = ", ".join(
            self.notes
            + [f"comment lines among the rows: {comments}"] * bool(comments)
            + [f"empty rows skipped: {blanks}"] * bool(blanks)
            + ["parsed into a temporary file"] * spool.is_in_files
        )
        return spool.result(self.name)

    def _watched(self, wanted: Wanted) -> Generator[Piece]:
        """The pieces. Meanwhile, the columns that seemed to hold no numbers are judged in full."""
        doubtful = {i for i, kind in self._kinds.items() if kind != "numbers"} - {*wanted.numbers}
        tallies = {index: Tally(self.notation.missing) for index in doubtful}
        texts = [*wanted.texts, *doubtful.difference(wanted.texts)]
        with closing(self._pieces(wanted._replace(texts=texts))) as pieces:
            for piece in pieces:
                for index, cells in zip(texts, piece.texts, strict=True):
                    if index in tallies:
                        tallies[index].add(cells)
                yield piece._replace(texts=piece.texts[: len(wanted.texts)])
        found = {index: tally.kind for index, tally in tallies.items()}
        self._confirmed |= {index for index, kind in found.items() if kind == "numbers"}
        self._revise(found)

    def _revise(self, kinds: dict[int, Kind]) -> None:
        if any(self._kinds[index] != kind for index, kind in kinds.items()):
            self._kinds |= kinds
            raise Misjudged

    def _pieces(self, wanted: Wanted) -> Generator[Piece]:
        """The pieces in order. A bad row is an error, unless its column was misjudged."""
        rows = count = 0
        try:
            with closing(self._parsed(wanted)) as pieces:
                for piece in pieces:
                    rows, count = rows + len(piece.numbers) + len(piece.text_rows), count + 1
                    yield piece
        except BadRow as bad:
            if bad.column is not None and bad.column in self._kinds.keys() - self._confirmed:
                self._look_for_words(bad.column, max(LEAST_SURVEY_PIECES, 2 * count))
            raise InputError(f"data row {rows + bad.row + 1}, {bad.cause}") from None

    def _look_for_words(self, index: int, count: int) -> None:
        """A column of notes may be empty at first, and one of codes may start with numbers."""
        tally = Tally(self.notation.missing)
        with closing(self._parsed(Wanted([], [], [index], True))) as pieces, suppress(BadRow):
            for piece in islice(pieces, count):
                tally.add(piece.texts[0])
        if tally.kind == "text":
            self._revise({index: "text"})

    def _parsed(self, wanted: Wanted) -> Generator[Piece]:
        room = self.budget / (2 * PIECES_HELD)
        # Arrow does some work for each column of each piece, so a wide table needs larger ones.
        size = int(
            max(min(MOST_PIECE_BYTES, room), LEAST_PIECE_BYTES, min(1024 * self.width, room))
        )
        threads = int(max(1, min(cpu_count(), room / size)))
        parser, coming = Parser(self.layout, wanted, self.is_transposed), deque[Future[Piece]]()
        with (
            ThreadPoolExecutor(threads, "gpusvd-parser") as pool,
            closing(self.source.pieces(self.layout.skip_lines, size)) as texts,
            progress(self.name) as show,
        ):
            for text, share in texts:
                coming.append(pool.submit(parser.parse, text, share))
                if len(coming) > 2 * threads:
                    yield coming.popleft().result()
                show(share)
            while coming:
                yield coming.popleft().result()


def _by_name(rows: list[Row], wanted: Wanted) -> dict[str, list[str]]:
    """Each row's cells in the columns of numbers, under its first label."""
    found: dict[str, list[str]] = {}
    for number, row in enumerate(rows, 1):
        name = row[wanted.texts[0]] if wanted.texts else ""
        name = name if name and name not in found else f"{name or 'text'} {number}"
        found[name] = [row[index] for index in wanted.numbers]
    return found
