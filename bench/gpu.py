"""The GPU cases, with the input already on the device, beside CuPy."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import gpusvd
from bench import data
from bench.case import FLOATS, Case, label
from gpusvd.arrays import Array
from gpusvd.backends import CPU, move, named
from gpusvd.comparison.accuracy import Errors, full_errors, leading_errors, standardised


def _case(
    a: Array,
    note: str,
    ours: Callable[[Array], Any],
    peer: Callable[[Any, Array], Any],
    errors: Callable[..., Errors],
) -> Case:
    device = named("cuda")
    there = device.put(a)

    def host_errors(result: Any) -> Errors:
        if isinstance(result, gpusvd.PCAModel):
            result = (None, result.singular_values, result.components)
        return errors(*(None if part is None else move(part, CPU) for part in result))

    peers = {"CuPy": partial(peer, device.xp, there)}
    finish = device.xp.cuda.Device().synchronize
    return Case(label(a, note), 2, partial(ours, there), peers, host_errors, finish)


def _leading_by_svd(cupy: Any, a: Array, center: bool = False) -> Any:
    u, s, vh = cupy.linalg.svd(a - a.sum(axis=0) / len(a) if center else a, full_matrices=False)
    return u[:, :50], s[:50], vh[:50]


def gpu_svd(shrink: int) -> Iterator[Case]:
    for rows, columns in ((100_000, 1_000), (4_096, 4_096)):
        for dtype in FLOATS:
            a = data.mixed_features((rows // shrink, columns // shrink), 0, dtype)
            yield _case(
                a,
                "thin SVD",
                partial(gpusvd.svd, full_matrices=False),
                lambda cupy, a: cupy.linalg.svd(a, full_matrices=False),
                partial(full_errors, a),
            )


def gpu_leading(shrink: int) -> Iterator[Case]:
    a = data.mixed_features((200_000 // shrink**2, 4_000 // shrink), 1, "float32")
    yield _case(a, "k=50", partial(gpusvd.svd, k=50), _leading_by_svd, partial(leading_errors, a))
    centred = cache(lambda: standardised(a))
    yield _case(
        a,
        "PCA k=50",
        partial(gpusvd.pca, k=50),
        partial(_leading_by_svd, center=True),
        lambda *usv: leading_errors(centred(), *usv),
    )


GROUPS = {"gpu-svd": gpu_svd, "gpu-leading": gpu_leading}
