"""Files in each format, for the tests of large data."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

NAMES = [f"f{index}" for index in range(1000)]


def frame(x):
    return pd.DataFrame(x, columns=NAMES[: x.shape[1]])


def write_npy(path, x):
    np.save(path, x)


def write_csv(path, x):
    frame(x.astype(float)).to_csv(path, index=False)


def write_parquet(path, x):
    frame(x).to_parquet(path, row_group_size=len(x) // 3 + 1)


def write_parquet_folder(path, x):
    path.mkdir()
    for index, part in enumerate(np.array_split(x, [0, *range(100, 1100, 100)])):
        frame(part).to_parquet(path / f"part.{index}.parquet")
    (path / "_SUCCESS").touch()


def write_hdf5(path, x):
    import h5py

    with h5py.File(path, "w") as file:
        file.create_dataset("deep/values", data=x, chunks=(50, x.shape[1]), compression="lzf")
        file["ids"] = np.arange(len(x))


def write_zarr(path, x):
    import zarr

    zarr.create_array(path, data=x, chunks=(len(x) // 7, x.shape[1] // 2))


def write_h5ad(path, x, layout=None):
    """As AnnData's specification has it."""
    import h5py

    with h5py.File(path, "w") as file:
        if layout is None:
            file["X"] = x
        else:
            matrix, group = sp.csr_array(x).asformat(layout), file.create_group("X")
            group.attrs.update({"encoding-type": f"{layout}_matrix", "shape": x.shape})
            for name in ("data", "indices", "indptr"):
                group[name] = getattr(matrix, name)
        file["obsm/X_umap"] = x[:, :2]
        for axis, names in (
            ("obs", [f"c{i}" for i in range(len(x))]),
            ("var", NAMES[: x.shape[1]]),
        ):
            file.create_group(axis).attrs["_index"] = "_index"
            file[axis].create_dataset("_index", data=names, dtype=h5py.string_dtype())


WRITERS = {
    "x.npy": write_npy,
    "columns.npy": lambda path, x: np.save(
        path, np.asfortranarray(x).astype(x.dtype.newbyteorder(">"))
    ),
    "x.csv": write_csv,
    "x.parquet": write_parquet,
    "parts": write_parquet_folder,
    "x.h5": write_hdf5,
    "x.zarr": write_zarr,
    "dense.h5ad": write_h5ad,
    "sparse.h5ad": lambda path, x: write_h5ad(path, x, "csr"),
}


def written(folder, name, x):
    WRITERS[name](folder / name, x)
    return folder / name
