"""gpusvd demo"""

from pathlib import Path
from typing import Annotated

import typer

from gpusvd import analysis
from gpusvd.cli import console
from gpusvd.cli.pca import present
from gpusvd.export.analysis import Analysis, main_components
from gpusvd.readers import Table


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write results here.")] = Path(
        "gpusvd-demo"
    ),
) -> None:
    """Run a PCA of the Wine data from end to end, with figures."""
    from sklearn.datasets import load_wine

    wine = load_wine()
    credit = "Wine data (Forina et al., UCI): 13 measurements of 178 wines from 3 cultivars"
    console.note(credit)
    cultivar = ("cultivar", [str(number + 1) for number in wine.target])
    table = Table(wine.data, list(wine.feature_names), [cultivar], cultivar, "the Wine data")
    model = analysis.pca(table.input, scale=True)
    present(Analysis(table.description, model, table, [credit], main_components(model)), out)
