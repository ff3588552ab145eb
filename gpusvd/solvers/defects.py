"""Find the matrices that lack a full set of eigenvectors, as far as rounding lets one tell.

Rounding splits a defective eigenvalue into several, whose vectors are nearly dependent and whose
errors are as large as the gaps between them. This is rare, so it is looked into on the host.
"""

from contextlib import suppress

import numpy as np

from gpusvd.arrays import EPSILON, Array, column_norms, squared
from gpusvd.backends import CPU, Backend
from gpusvd.solvers import contract, direct
from gpusvd.solvers.types import Goal

# Eigenvalues that lie within this many times their estimated errors may be one and the same.
OVERLAP = 32
# In units of the entries' rounding times ‖A‖: a singular value of A - λI that counts as zero.
NULL = 16
# In units of ε: the noise that may be added to dependent vectors, so that they have an inverse.
NUDGES = (2, 32, 512, 8192)


def settle(
    backend: Backend, a: Array, values: Array, vectors: Array, errors: Array, rounding: float
) -> int:
    """The size, or one less if a member, whose entries have this `rounding`, is defective.

    LAPACK can give dependent vectors for a repeated eigenvalue that has independent ones. Those
    are replaced in place, and the members' largest residuals, `errors`, are kept true.
    """
    host, size = backend.get(vectors), a.shape[-1]
    waiting = np.flatnonzero(_leaning(_inverse(host), rounding).any(axis=-1)).tolist()
    is_defective = False
    while waiting:
        matrix, own = backend.get(a[member := waiting.pop()]), backend.get(values[member])
        even, units = _evened(matrix)
        dual = _inverse(basis := _unit_columns(host[member] / units))
        if _mend(even, own, basis, _leaning(dual, rounding)):
            dual, mended = _inverse(basis), _unit_columns(basis * units)
            vectors[member] = backend.put(mended)
            errors[member] = float(column_norms(matrix @ mended - mended * own).max())
        if not is_defective and (is_defective := _lacks_a_vector(even, own, basis, dual, rounding)):
            # That settles the rank, so the others matter only if they can be mended.
            waiting = waiting and _mendable(backend.get(a), backend.get(values), waiting)
    return int(size - is_defective)


def _mendable(a: Array, values: Array, members: list[int]) -> list[int]:
    """Those of these members with a repeated eigenvalue that seems to have all its vectors."""
    a, values, size = a[members], values[members], a.shape[-1]
    norms = np.linalg.norm(a, axis=(1, 2))
    same = abs(values[..., None] - values[:, None]) <= _noise(norms)[:, None, None]
    counts = same.sum(axis=2)
    which, first = np.nonzero((counts > 1) & (same.argmax(axis=2) == np.arange(size)))
    sizes = np.linalg.svdvals(a[which] - values[which, first, None, None] * np.eye(size))
    nulls = (sizes <= EPSILON**0.5 * norms[which, None]).sum(axis=1)
    return [members[index] for index in np.unique(which[nulls >= counts[which, first]])]


def _noise(norm: Array) -> Array:
    """How far apart the copies of an eigenvalue with independent vectors may come out."""
    return contract.FULL * EPSILON * norm / 4


def _evened(a: Array) -> tuple[Array, Array]:
    """D⁻¹·A·D with rows and columns of like size, and D. Its norm is a fair measure of rounding."""
    from scipy.linalg import matrix_balance

    even, (units, _) = matrix_balance(a, permute=False, separate=True)
    return even, units[:, None]


def _unit_columns(vectors: Array) -> Array:
    return vectors / column_norms(vectors)


def _inverse(vectors: Array) -> Array:
    """Its rows are the left eigenvectors, and their lengths the eigenvalues' conditions."""
    nudged = vectors
    for seed, nudge in enumerate(NUDGES):
        with suppress(np.linalg.LinAlgError):
            if abs(inverse := np.linalg.inv(nudged)).max() < 1e100:
                return inverse
        noise = np.random.default_rng(seed).standard_normal(vectors.shape[-2:])
        nudged = vectors + nudge * EPSILON * noise
    return np.linalg.inv(nudged)


def _leaning(duals: Array, rounding: float) -> Array:
    """Which eigenvectors lie close to the span of the others."""
    return squared(duals).sum(axis=-1) > rounding**-0.5


def _mend(a: Array, values: Array, vectors: Array, leaning: Array) -> bool:
    """Give repeated eigenvalues the null space of A - λI, until one has too small a space."""
    noise = _noise(np.linalg.norm(a))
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


def _lacks_a_vector(a: Array, values: Array, vectors: Array, duals: Array, rounding: float) -> bool:
    """Whether some eigenvalues cannot be told apart, and outnumber their vectors."""
    some = np.flatnonzero(_leaning(duals, rounding))
    every, values, right, left = values, values[some], vectors[:, some], duals[some].T
    # First-order errors, from the solver's residuals and from the rounding of each entry.
    errors = (abs(left) * abs(a @ right - right * values)).sum(axis=0)
    errors += rounding * (squared(left) * (squared(a) @ squared(right))).sum(axis=0) ** 0.5
    close = abs(values[:, None] - values) <= OVERLAP * np.maximum(errors[:, None], errors)
    waiting, noise = close.sum(axis=1) > 1, NULL * rounding * np.linalg.norm(a)
    while waiting.any():
        group = close[waiting.argmax()]
        centre = values[group].mean()
        sizes = np.linalg.svdvals(a - centre * np.eye(len(a)))
        reach = max(2 * abs(values[group] - centre).max(), noise / 4)
        if sizes[-(abs(every - centre) <= reach).sum()] > noise:
            return True
        waiting &= ~group & (abs(values - centre) > noise)
    return False
