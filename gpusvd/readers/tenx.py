"""A 10x Genomics folder. Its matrix has a row for each gene, but the cells are the samples."""

from collections import Counter
from pathlib import Path

from gpusvd.errors import InputError
from gpusvd.readers.bundles import Loaded
from gpusvd.readers.claims import require_usable
from gpusvd.readers.market import read_market
from gpusvd.readers.rows import Row, split
from gpusvd.readers.source import Source, opener

CELLS_AS_ROWS = "10x, cells as rows"


def is_tenx(folder: Path) -> bool:
    """Whether this is such a folder."""
    return bool(_files(folder, "matrix.mtx"))


def read_tenx(folder: Path, gaps: bool) -> Loaded:
    """The counts, with the names of the genes and the barcodes of the cells."""
    genes = _names(_one(folder, "features.tsv", "genes.tsv"))
    barcodes = [row[0] for row in _names(_one(folder, "barcodes.tsv"))]
    matrix = read_market(_one(folder, "matrix.mtx"), gaps)
    require_usable(matrix.shape)
    if matrix.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"its matrix has shape {matrix.shape}, but it lists {len(genes)} genes and "
            f"{len(barcodes)} barcodes"
        )
    names = gene_names([row[0] for row in genes], [row[:2][-1] for row in genes])
    return Loaded(matrix.T, CELLS_AS_ROWS, names, {"barcode": barcodes})


def gene_names(ids: list[str], symbols: list[str]) -> list[str]:
    """The symbols. One that several genes share is followed by each one's id."""
    copies = Counter(symbols)
    return [s if copies[s] == 1 else f"{s} {id_}" for id_, s in zip(ids, symbols, strict=True)]


def _files(folder: Path, *names: str) -> list[Path]:
    # Public archives put the sample's name in front.
    return [file for name in names for end in ("", ".gz") for file in folder.glob(f"*{name}{end}")]


def _one(folder: Path, *names: str) -> Path:
    files = _files(folder, *names)
    if len({file.name.removesuffix(".gz") for file in files}) != 1:
        raise InputError(f"a 10x folder needs one {names[0]}, but this has {len(files)}")
    return files[0]


def _names(path: Path) -> list[Row]:
    return [row for _, row in split(Source(opener(path), "utf-8").lines(), "\t")]
