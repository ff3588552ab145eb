"""How fast a search converges, from the looks that it takes at its residuals."""

import math

# Residuals rise and fall from one look to the next, so a trend needs this many looks. Their
# logarithm is taken to fall by at least this much in a step.
STEADY_LOOKS, LEAST_RATE = 10, 0.01
# A filter is sought this many steps beyond twice the first look, if this many seem to be left.
FILTER_AFTER, FILTER_LEFT = 10, 60


class Looks:
    """Decides when to look at the Ritz values next, since a look costs as much as a step."""

    def __init__(self, first_look: int) -> None:
        self.steps, self.next_look = 0, first_look
        #: The steps after which the Ritz values show what the spectrum is like.
        self.settling = 2 * first_look + FILTER_AFTER
        #: The step of each look, and the logarithm of its excess.
        self.history: list[tuple[int, float]] = []

    @property
    def due(self) -> bool:
        """Whether it is time for one."""
        return self.steps >= self.next_look

    def record(self, excess: float) -> float:
        """Note how many times its target the worst residual is; estimate the steps left."""
        distance, left = math.log(excess), 0.0
        wait = distance / 4
        self.history.append((self.steps, distance))
        if len(self.history) > 1:
            left = self._left_at_rate_since(-2)
            wait = min(left / 2, distance / 2.5, 8)
        self.next_look = self.steps + max(1, int(wait))
        return left

    def left_at_mean_rate(self) -> float:
        """The steps left at the rate of the later half of the looks, or 0 while those are few."""
        count = len(self.history)
        return self._left_at_rate_since(count // 2) if count >= STEADY_LOOKS else 0

    def is_slow(self) -> bool:
        """Whether the Ritz values have settled a little, and a new start would still pay."""
        is_late = (count := len(self.history)) > 2 and self.steps >= self.settling
        return is_late and self._left_at_rate_since(count // 2) > FILTER_LEFT

    def _left_at_rate_since(self, look: int) -> float:
        (start, before), (stop, distance) = self.history[look], self.history[-1]
        return distance / max((before - distance) / (stop - start), LEAST_RATE)
