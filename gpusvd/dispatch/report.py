"""How a result was computed, and how good it is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Abandoned:
    """A route that was tried and given up on."""

    backend: str
    method: str
    reason: str

    def __str__(self) -> str:
        return f"{self.method} on {self.backend}: {self.reason}"


@dataclass(frozen=True)
class Report:
    """The record that comes with every result."""

    backend: str
    method: str
    #: Why this route ran.
    reason: str
    #: Full decompositions: ‖A - USVᴴ‖_F / ‖A‖_F. Leading values and PCA: the largest
    #: ‖Av - σu‖ or ‖Aᴴu - σv‖, over σ₁. Measured exactly or by random probes.
    residual: float
    #: How many times the matrix was read, by all routes.
    passes: int
    seconds: float
    abandoned: tuple[Abandoned, ...] = ()

    def __str__(self) -> str:
        passes = "1 pass" if self.passes == 1 else f"{self.passes} passes"
        line = f"{self.method} on {self.backend}, residual {self.residual:.1e}, {passes}"
        given_up = "".join(f"; gave up on {route}" for route in self.abandoned)
        return f"{line}, {self.seconds:.3g} s{given_up}"
