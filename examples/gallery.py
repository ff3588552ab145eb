"""Run every example, and save its figures for docs/gallery.md."""

import io
import runpy
import warnings
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from PIL import Image

HERE = Path(__file__).parent
EXAMPLES = sorted(path for path in HERE.glob("*.py") if path.name != "gallery.py")


def run(example):
    """An example's variables and its figures, without a window."""
    matplotlib.use("agg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-interactive")
        variables = runpy.run_path(str(example))
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    return variables, figures


def save(figure, path):
    """As a PNG of few colours, which keeps the repository small."""
    figure.savefig(buffer := io.BytesIO(), dpi=90)
    picture = Image.open(buffer).convert("RGB")
    is_grey = len(set(map(Image.Image.tobytes, picture.split()))) == 1
    small = picture.quantize(32 if is_grey else 256, Image.Quantize.MAXCOVERAGE)
    small.save(path, optimize=True)


if __name__ == "__main__":
    for example in EXAMPLES:
        for index, figure in enumerate(run(example)[1]):
            name = example.stem + f"_{index + 1}" * bool(index)
            save(figure, HERE.parent / "docs" / "gallery" / f"{name}.png")
