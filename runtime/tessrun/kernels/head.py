"""Read only what is wanted from a head's raw bytes: candidates, chosen positions, or the best channels."""

from __future__ import annotations

import math

from tessrun.arrays.types import Buffer, Choice, Integer, Integers, Real
from tessrun.arrays.views import Array
from tessrun.contents import Record

from .entries import Compiled
from .selection import Candidates, Selected, Selector, TopK
from .tensor import Kernel


class SelectKernel(Kernel):
    """A kernel of `SelectDequant` or `SelectCast`. Each method equals NumPy on what calling it would give."""

    def _attach(self, library: Compiled, record: Record) -> None:
        axis, shape = record["channel_axis"], self.output.shape
        positions, symbol = shape[:axis] + shape[axis + 1 :], record["selector"]
        entries = symbol, f"struct {symbol}_query", (), self._input.mismatch
        head = Selected(self.name, positions, shape[axis], record.get("greatest", math.inf), *entries)
        self._selector = Selector(library, head)

    def candidates(
        self,
        input: Buffer,
        threshold: Real,
        capacity: Integer | None = None,
        *,
        group: Integer | None = None,
        channels: range | slice | None = None,
        best: Integer | None = None,
        threads: Integer = 1,
    ) -> Candidates:
        """The positions whose greatest channel exceeds `threshold`, as an FP32, in logical order.

        With `group`, each run of so many channels is a position. Only its `channels` compete. If there are
        more than `capacity`, this raises `CapacityError`. With `best`, it keeps so many, the best first.
        """
        span = self._input.take(input)
        return self._selector.candidates(span, threshold, capacity, group, channels, best, threads)

    def gather(
        self,
        input: Buffer,
        positions: Integers | None = None,
        *,
        group: Integer | None = None,
        channels: Choice | None = None,
        window: Integers | None = None,
    ) -> Array:
        """The FP32 `channels`, or all, at each of `positions`, in a `window`, or else everywhere."""
        return self._selector.gather(self._input.take(input), positions, group, channels, window)

    def argmax(
        self, input: Buffer, group: Integer | None = None, out: Buffer | None = None, *, threads: Integer = 1
    ) -> Array:
        """The `int32` index of the greatest channel, or with `group` of the greatest in each such run."""
        return self._selector.argmax(self._input.take(input), group, out, threads)

    def top_k(self, input: Buffer, k: Integer, *, activation: str | None = None) -> TopK:
        """Each position's `k` greatest channels, the greatest first, and their values or probabilities."""
        return self._selector.top_k(self._input.take(input), k, activation)
