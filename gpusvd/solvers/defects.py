"""Find the matrices that lack a full set of eigenvectors, as far as rounding lets one tell.

Rounding splits a defective eigenvalue into several, whose vectors are nearly dependent and whose
errors are as large as the gaps between them. This is rare, so it is looked into on the host.
"""

import numpy as np

from gpusvd.arrays import Array, column_norms, epsilon, squared
from gpusvd.backends import CPU, Backend
from gpusvd.solvers import check, contract, direct
from gpusvd.solvers.types import Goal

EPSILON = epsilon(np.dtype(np.float64))
# Eigenvalues that lie within this many times their estimated errors may be one and the same.
OVERLAP = 32


def settle(
    backend: Backend, a: Array, values: Array, vectors: Array, errors: Array, rounding: float
) -> int:
    """The fewest independent eigenvectors of any member, whose entries have this `rounding`.

    LAPACK can give dependent vectors for a repeated eigenvalue that has independent ones. Those
    are replaced in place, and the members' largest residuals, `errors`, are kept true.
    """
    host, rank = backend.get(vectors), a.shape[-1]
    duals = _inverse(host)
    for member in np.flatnonzero(_leaning(duals, rounding).any(axis=-1)).tolist():
        matrix, own, basis = backend.get(a[member]), backend.get(values[member]), host[member]
        dual = duals[member]
        if _mend(matrix, own, basis, _leaning(dual, rounding)):
            vectors[member], dual = backend.put(basis), _inverse(basis)
            errors[member] = float(column_norms(matrix @ basis - basis * own).max())
        rank = min(rank, len(own) - _missing(matrix, own, basis, dual, rounding))
    return int(rank)


def _inverse(vectors: Array) -> Array:
    """Its rows are the left eigenvectors, and their lengths the eigenvalues' conditions."""
    try:
        inverse = np.linalg.inv(vectors)
        if abs(inverse).max() < 1e100:
            return inverse
    except np.linalg.LinAlgError:
        pass
    size = vectors.shape[-1]
    return np.linalg.inv(vectors + EPSILON * check.probes(CPU, Goal(), size, vectors.dtype, size))


def _leaning(duals: Array, rounding: float) -> Array:
    """Which eigenvectors lie close to the span of the others."""
    return squared(duals).sum(axis=-1) > rounding**-0.5


def _mend(a: Array, values: Array, vectors: Array, leaning: Array) -> bool:
    """Give repeated eigenvalues the null space of A - λI, until one has too small a space."""
    noise = contract.FULL * EPSILON * np.linalg.norm(a) / 4
    waiting, mended = leaning.copy(), False
    while waiting.any():
        value = values[waiting.argmax()]
        group = abs(values - value) <= noise
        waiting &= ~group
        if (count := int(group.sum())) == 1:
            continue
        shift = value.real if abs(value.imag) <= noise else value
        _, sizes, right, _ = direct.array_svd(CPU, a - shift * np.eye(len(a)), Goal())
        assert right is not None
        if sizes[-count] > noise:
            break
        vectors[:, group], mended = right[:, -count:], True
    return mended


def _missing(a: Array, values: Array, vectors: Array, duals: Array, rounding: float) -> int:
    """How many eigenvalues cannot be told from an earlier one and have no vector of their own."""
    some = np.flatnonzero(_leaning(duals, rounding))
    values, right, left = values[some], vectors[:, some], duals[some].T
    # First-order errors, from the solver's residuals and from the rounding of each entry.
    errors = (abs(left) * abs(a @ right - right * values)).sum(axis=0)
    errors += rounding * (squared(left) * (squared(a) @ squared(right))).sum(axis=0) ** 0.5
    close = abs(values[:, None] - values) <= OVERLAP * np.minimum(errors[:, None], errors)
    return int(np.tril(close, -1).any(axis=1).sum())
