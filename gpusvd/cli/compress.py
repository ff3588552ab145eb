"""gpusvd compress"""

from pathlib import Path
from typing import Annotated

import typer

from gpusvd import linalg
from gpusvd.cli import options
from gpusvd.cli.console import note
from gpusvd.dispatch import How
from gpusvd.errors import InputError

IMAGE_HELP = "A PNG, JPEG, TIFF, WebP, GIF or BMP file; or HEIC, with pillow-heif."
OUT_HELP = "Write the approximation here, as .png, .jpg, .tif, .webp or .bmp."
ERROR_HELP = "Keep the smallest rank within this relative error, such as 0.05."


def compress(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help=IMAGE_HELP)],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help=OUT_HELP)],
    k: Annotated[int | None, typer.Option("-k", metavar="N", help="Keep rank N.")] = None,
    error: Annotated[float | None, typer.Option(metavar="E", help=ERROR_HELP)] = None,
    method: options.Method = "auto",
    backend: options.Backend = "auto",
    memory: options.Memory = None,
) -> None:
    """The best low-rank approximation of a picture."""
    from gpusvd.cli import images  # the other commands need not wait for Pillow

    if (k is None) == (error is None):
        raise InputError("give either -k or --error")
    kind = images.format_of(out)
    _require_writable(out, image)
    picture = images.fitted(images.read(image), kind)
    height, width, channels = picture.levels.shape
    # The channels stand side by side and share U, which takes fewer numbers than one U for each.
    matrix = picture.levels.reshape(height, width * channels)
    if k is not None and not 1 <= k <= min(matrix.shape):
        raise InputError(f"-k must be from 1 to {min(matrix.shape)} for this picture, not {k}")
    how = How(method=method, backend=backend, memory=memory)
    best = linalg.low_rank(matrix.astype("float32"), k, error=error, **how)
    approximation = picture.with_levels(best.reconstruct())
    images.write(approximation, out)
    note(f"wrote {out}: {width} × {height}, {'grey' if channels == 1 else 'colour'}")
    kept = best.rank * (sum(matrix.shape) + 1) / matrix.size
    psnr = picture.psnr(approximation)
    print(f"rank {best.rank}, {kept:.1%} of the numbers kept, PSNR {psnr:.2f} dB")
    print(f"relative error {best.error:.4g}; {best.report}")


def _require_writable(out: Path, image: Path) -> None:
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"cannot write {out}: --out must name a file in a folder that exists")
    options.protect([image], out.parent, [out.name])
