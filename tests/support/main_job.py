"""A program that runs the built example `detector` on a frame, and checks it against the reference."""

import detector
import numpy as np

import tessgen as tg

rng = np.random.default_rng(0)
frame = rng.random((320, 320, 3), np.float32)
(tiles,) = detector.pre(frame)

raw = rng.integers(-128, 128, detector.mla_output_bytes[0], np.int8)  # any bytes will do for this check
boxes, scores = detector.post(raw)

codes = tg.reference.quantize(frame, detector.inputs[0].multiplier, detector.inputs[0].zero_point)
assert np.array_equal(tiles, tg.reference.tile(codes, tg.MlaTiled((32, 64, 3))))
codes = tg.reference.untile(raw, tg.TensorSpec(boxes.shape, "int8", tg.MlaCBlocked((4, 20, 64))))
assert np.array_equal(boxes, tg.reference.dequantize(codes, detector.head("bbox").scale, -60))
print(f"exact: {tiles.size} bytes for the MLA; boxes {boxes.shape} and scores {scores.shape} from it")
