"""Matrices with known spectra, and error measures that share no code with the solvers."""
