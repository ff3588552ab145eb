"""A host array as the source of a backend with memory of its own."""

from collections.abc import Iterator

from gpusvd.arrays import Array, DType
from gpusvd.backends import Backend
from gpusvd.operands.inputs import Names
from gpusvd.operands.source import Dense, Source, spread_rows


class Streamed(Source):
    """Crosses the link in its own type. The rows that the backend has room for cross only once."""

    def __init__(
        self, backend: Backend, array: Array, dtype: DType, names: Names | None = None
    ) -> None:
        super().__init__(backend, array, dtype, names)
        self.kept_rows = int(min(backend.kept_bytes, array.nbytes)) // array[0].nbytes
        self.is_slow = self.kept_rows < len(array)
        self.kept: Array | None = None

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        if self.kept is None and self.kept_rows:
            yield from self._upload()
        elif self.kept_rows:
            yield slice(0, self.kept_rows), self.kept
        if self.is_slow:
            for rows, block in self.backend.stream(self.array[self.kept_rows :]):
                yield slice(self.kept_rows + rows.start, self.kept_rows + rows.stop), block

    def _upload(self) -> Iterator[tuple[slice, Array]]:
        """The first pass over the rows that stay, which works on each block as it arrives."""
        host, backend = self.array[: self.kept_rows], self.backend
        if host.nbytes <= backend.slab_bytes // 32:
            self.kept = backend.put(host)
            yield slice(0, len(host)), self.kept
            return
        kept = backend.xp.empty(host.shape, host.dtype.newbyteorder("="))
        for rows, block in backend.stream(host):
            kept[rows] = block
            yield rows, kept[rows]
        self.kept = kept

    def sample(self, count: int) -> Array:
        return spread_rows(self.array, count)

    def transposed(self) -> Source:
        if self.kept is not None and not self.is_slow:
            return Dense(self.backend, self.kept.T, self.dtype)
        self.kept = None  # its room goes to the rows of the transpose
        return super().transposed()
