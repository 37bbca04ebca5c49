"""Run an ONNX graph in the reference evaluator, with pixlane's operators. It needs the onnx extra."""

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator

from pixlane.onnx import OPS

model = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["" : 19]>
    shrink (float[1, 3, 480, 640] image) => (uint8[1, 3, 224, 224] codes, float scale, uint8 zero_point)
    <int64[4] sizes = {1, 3, 224, 224}>
    {
        small = Resize<mode = "cubic", antialias = 1>(image, , , sizes)
        codes, scale, zero_point = DynamicQuantizeLinear(small)
    }
""")
image = np.random.default_rng(0).standard_normal((1, 3, 480, 640), np.float32)
codes, scale, zero_point = ReferenceEvaluator(model, new_ops=OPS).run(None, {"image": image})
print(codes.shape, codes.dtype, scale, zero_point)
