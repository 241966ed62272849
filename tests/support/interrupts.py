"""Interrupt calls on threads at random moments, as Ctrl-C in a notebook does. It needs its own process."""

import random
import signal
import time

import numpy as np


def interrupt(calls, outputs, expected, times):
    """Every call writes `outputs` or new arrays. After each interrupt, nothing may still be writing."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    rng, late = random.Random(0), 0
    for turn in range(times):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1.5e-3))
            for _ in range(2000):  # Python drops an interrupt that comes in a finalizer
                calls[turn % len(calls)](rng.choice((2, 4, 8)))
        except KeyboardInterrupt:
            for output in outputs:
                output.view(np.uint8)[...] = 0x55
            time.sleep(0.001)
            late += any((output.view(np.uint8) != 0x55).any() for output in outputs)
    calls[0](4)
    print(late, all(a.tobytes() == b.tobytes() for a, b in zip(outputs, expected, strict=True)))
