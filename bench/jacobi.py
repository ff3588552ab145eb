"""The cases of the Jacobi kernels: stacks, and one matrix to high relative accuracy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

import gpusvd
from bench.case import FLOATS, Case, label
from gpusvd.arrays import Array
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import Errors, full_errors

# The size of the members, how many there are, and the floors for the SVD and for eigh.
STACKS = ((3, 200_000, 15, 8), (8, 40_000, 12, 4), (16, 10_000, 7, 2), (32, 2_000, 2.5, None))


def worst_of_some(*stacks: Array) -> Errors:
    """The errors of the worst of about 500 members, given A, U, S and Vh."""
    step = len(stacks[0]) // 500 + 1
    members = zip(*(stack[::step] for stack in stacks), strict=True)
    return max((full_errors(*member) for member in members), key=lambda e: e.share_of_contract)


def stacked_svd(shrink: int) -> Iterator[Case]:
    for size, count, floor, _ in STACKS:
        for dtype in FLOATS:
            a = matrices.gaussian((count // shrink, size, size), dtype)
            ours, peers = (
                partial(gpusvd.svd, a, backend="cpu"),
                {"NumPy": partial(np.linalg.svd, a)},
            )
            yield Case(label(a), floor, ours, peers, lambda usv, a=a: worst_of_some(a, *usv))


def stacked_eigh(shrink: int) -> Iterator[Case]:
    def case(a: Array, floor: float) -> Case:
        ours, peers = partial(gpusvd.eigh, a, backend="cpu"), {"NumPy": partial(np.linalg.eigh, a)}
        return Case(label(a), floor, ours, peers, lambda r: worst_of_some(a, r[1], r[0], r[1].mT))

    for size, count, _, floor in STACKS[:3]:
        noise = matrices.gaussian((count // shrink, size, size), "float64")
        yield from (case((noise + noise.mT).astype(dtype), floor) for dtype in FLOATS)


def gejsv(a: Array) -> Any:
    """LAPACK's Jacobi SVD, in its mode for scaled columns, which is accurate as ours is."""
    values, u, v, work, _, _ = scipy.linalg.get_lapack_funcs("gejsv", (a,))(a, joba=0)
    return u, values * (work[0] / work[1]), v.T


def one_matrix(shrink: int) -> Iterator[Case]:
    def case(a: Array, note: str) -> Case:
        ours = partial(gpusvd.svd, a, full_matrices=False, method="jacobi")
        peers = {"gejsv": partial(gejsv, a)}
        return Case(label(a, note), 1, ours, peers, lambda usv: full_errors(a, *usv))

    for rows, columns in ((256, 256), (1000, 1000), (20_000, 200)):
        plain = matrices.gaussian((rows // shrink, columns // shrink), "float64")
        yield from (case(plain.astype(dtype), "gaussian") for dtype in FLOATS)
        for dtype, digits in zip(FLOATS, (10, 20), strict=True):
            scales = np.random.default_rng(0).permutation(np.logspace(0, -digits, plain.shape[1]))
            yield case((plain * scales).astype(dtype), f"columns 1 to 1e-{digits}")
