"""`python -m gpusvd`."""

from gpusvd.cli import run

if __name__ == "__main__":
    raise SystemExit(run())
