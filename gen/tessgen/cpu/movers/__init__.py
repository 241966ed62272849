"""The movers: functions that do the innermost one or two loops of a region.

sides     what a load or a store knows of its side
mover     what all movers share: their steps, and the choice of one for a region
patterns  the byte shuffles that move short pixels

run, copy, gather, shuffle, interleave and transpose each hold one family: its records, when it applies, and
its cost. The template of each mover is `templates/cpu/movers/KIND.c.j2`.
"""
