"""Camera frames, apart from any kernel.

formats    where each pixel format keeps its bytes
planes     see a caller's frame as the planes of a format
placement  which part of a frame goes where in a tensor
crops      a placement for each box, in batches
types      what calls take, for type checkers
"""
