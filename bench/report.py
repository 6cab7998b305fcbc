"""The benchmark's output: a line for each measurement, and a verdict for each target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Table:
    judged: bool  # the targets are set for a GPU at the full size
    missed: int = 0

    def note(self, what: str, text: str) -> None:
        print(f"{what:<58} {text}")

    def times(self, what: str, seconds: Sequence[float]) -> float:
        """Prints the median with its range, and gives the median."""
        median = statistics.median(seconds)
        low, high = min(seconds), max(seconds)
        self.note(what, f"{median * 1e3:9.2f} ms  ({low * 1e3:.2f} to {high * 1e3:.2f})")
        return median

    def ratio(self, what: str, value: float, sign: str, target: float) -> None:
        """`sign` is "<=" or ">="."""
        met = value <= target if sign == "<=" else value >= target
        self.missed += self.judged and not met
        verdict = f"target {sign} {target}: {'met' if met else 'MISSED'}" if self.judged else ""
        self.note(f"  {what}", f"{value:9.2f} x   {verdict}")
