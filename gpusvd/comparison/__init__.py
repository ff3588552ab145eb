"""Compare ways to decompose a matrix: timing, memory, errors, and matrices with known spectra.

The error measures share no code with the solvers.
"""
