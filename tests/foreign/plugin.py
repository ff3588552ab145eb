"""A pytest plugin that points NumPy's and scikit-learn's own tests at gpusvd. See ci/foreign."""

import re
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import gpusvd

FUNCTIONS = "svd svdvals eigh eigvalsh eig eigvals pinv lstsq cond matrix_rank".split()  # noqa: SIM905
OURS = {name: getattr(gpusvd, name) for name in [*FUNCTIONS, "PCA", "TruncatedSVD"]}
#: NumPy's tests of the functions that gpusvd has.
NUMPY_TESTS = r"Test(SVD|Eig|Pinv|Lstsq|Cond|MatrixRank)|test_(pinv|reduced_rank|byteorder)"
PAGE = Path(__file__).parents[2] / "docs" / "migrating.md"
#: The tests that must fail, by the row of that page which says why.
DIFFERENCES = {
    "One triangle": r"TestEig(h|valsh)\.test_UPLO",
    "NaN and infinity": r"TestCond\.test_(nan|inf)",
    "Real eigenvalues": r"TestEig(vals)?\.test_(0_size|types.float)",
    "Solver arguments": r"test_pca_svd_solver_auto",
    "Solver limits": r"test_(sparse_pca_solver_error|n_components_(mle_error|none.*arpack)"
    r"|pca_validation.(arpack|randomized)|too_many_components.arpack-55)",
    "Messages": r"test_(pca_validation.auto|fit_mle_too_few_samples)",
    "Likelihood with `whiten`": r"test_pca_score\[",
    "A share met exactly": r"test_pca_n_components_mostly_explained_variance_ratio",
}


def altered(module, **names):
    """A copy of a module, since gpusvd itself must go on calling the real one."""
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module), **names)
    return copy


def point_at_gpusvd(module):
    linalg = altered(np.linalg, **{name: OURS[name] for name in FUNCTIONS})
    names = {**OURS, "linalg": linalg, "np": altered(np, linalg=linalg)}
    if module.__name__.startswith("sklearn"):  # its NumPy calls are the independent truth
        names = {name: OURS[name] for name in ("PCA", "TruncatedSVD")}
    vars(module).update({name: value for name, value in names.items() if name in vars(module)})


def distinct(cases):
    """NumPy's cases, without those that differ only in the stride of an axis of length 1."""

    def layout(x):
        x = np.asarray([] if x is None else x)
        steps = tuple(step for step, size in zip(x.strides, x.shape, strict=True) if size > 1)
        return x.shape, x.dtype, steps, x.tobytes()

    return list({(layout(c.a), layout(c.b), frozenset(c.tags)): c for c in cases}.values())


def name_of(item):
    return f"{item.cls.__name__}.{item.name}" if item.cls else item.name


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if item.module.__name__.startswith("sklearn") or re.match(NUMPY_TESTS, name_of(item))
    ]
    for module in {item.module for item in items}:
        point_at_gpusvd(module)
        if hasattr(module, "CASES"):
            module.CASES[:] = distinct(module.CASES)
    page = PAGE.read_text(encoding="utf-8")
    for topic, pattern in DIFFERENCES.items():
        assert f"\n| {topic} |" in page, f"{PAGE.name} does not explain {topic!r}"
        for item in items:
            if re.match(pattern, name_of(item)):
                item.add_marker(pytest.mark.xfail(reason=topic, strict=True))
