"""gpusvd demo"""

from pathlib import Path
from typing import Annotated

import typer

from gpusvd import analysis
from gpusvd.cli import console
from gpusvd.cli.pca import present
from gpusvd.readers import Table


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write results here.")] = Path(
        "gpusvd-demo"
    ),
) -> None:
    """Run a PCA of the Wine data from end to end, with figures."""
    from sklearn.datasets import load_wine

    wine = load_wine()
    console.note("Wine data (Forina et al., UCI): 13 measurements of 178 wines from 3 cultivars")
    cultivar = ("cultivar", [str(number + 1) for number in wine.target])
    table = Table(wine.data, list(wine.feature_names), [cultivar], cultivar, "the Wine data")
    present(analysis.pca(table.values, scale=True), table, out)
