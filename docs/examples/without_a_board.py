"""A whole application on a workstation, with ONNX Runtime in the MLA's place. It needs onnx and onnxruntime.

python docs/examples/without_a_board.py
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import tessgen as tg


def small_network():
    """It has the heads of a YOLOv8, and finds bright spots as class 0. Your own .onnx file goes here."""
    weights = {
        "to_bins": np.zeros((64, 3, 1, 1)),
        "bins": np.tile(np.eye(16)[2] * 12, 4),  # each side is two cells away
        "to_logits": np.eye(80, 1)[..., None, None] * np.full((3, 1, 1), 4),
        "logit": np.full(80, -9),
    }
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        spots (float[1,3,320,320] images) => (float[1,64,20,20] bbox, float[1,80,20,20] class_prob) {
            cells = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(images)
            bbox = Conv(cells, to_bins, bins)
            logits = Conv(cells, to_logits, logit)
            class_prob = Sigmoid(logits)
        }""")
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    return model


path = Path(__file__).with_name("detector_mpk.json")
model = tg.load_pack(path, recipe="yolov8", format="nv12", reverse=True)
with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
    onnx.save(small_network(), file.name)
    mla = model.stand_in(file.name)  # on the board, only this line changes

frame = np.full((1080 * 3 // 2, 1920), 128, np.uint8)
frame[:1080] = 16  # black
frame[444:540, 960:1056] = 235  # with a white square

found = model.run(frame, mla)
print("boxes:", found.boxes.round().tolist())
