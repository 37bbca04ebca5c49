"""ONNX's own node tests, and random nodes against its reference evaluator."""

import importlib
from collections import Counter

import numpy as np
import onnx.backend.test.case.node as node_tests
import pytest
from helpers import noise, pick, side
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from pixlane.onnx import OPS

with np.errstate(all="ignore"):
    for operator in OPS:
        importlib.import_module(f"{node_tests.__name__}.{operator.__name__.lower()}")
CASES = [case for case in node_tests._NodeTestCases if "_expanded" not in case.name]


def is_supported(case):
    return (
        "quantizelinear" not in case.name
        or case.name.startswith("test_dynamic")
        or case.name.split("linear")[1] in ("", "_axis", "_int16", "_uint16")
    )


def run_case(case):
    inputs, outputs = (
        [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in part]
        for part in case.data_sets[0]
    )
    evaluator = ReferenceEvaluator(case.model, new_ops=OPS)
    assert type(evaluator.rt_nodes_[0]) in OPS
    return evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True))), outputs


def test_no_node_test_is_missing():
    counts = Counter(case.model.graph.node[0].op_type for case in CASES if is_supported(case))
    assert counts == {
        "Resize": 39,
        "RoiAlign": 3,
        "Pad": 11,
        "DynamicQuantizeLinear": 4,
        "QuantizeLinear": 4,
        "DequantizeLinear": 4,
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    if not is_supported(case):
        with pytest.raises((TypeError, ValueError)) as raised:
            run_case(case)
        message = str(raised.value)
        assert "it must be one of uint8" in message or "blocked scales" in message
        return
    for got, want in zip(*run_case(case), strict=True):
        np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol, strict=True)


def both_ways(op, inputs, opset=19, **attributes):
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    node, feeds = (
        helper.make_node(op, names, ["y"], **attributes),
        {name: value for name, value in zip(names, inputs, strict=True) if name},
    )
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in part] for part in (feeds, ["y"]))
    model = helper.make_model(
        helper.make_graph([node], op, inputs, outputs), opset_imports=[helper.make_opsetid("", opset)]
    )
    return (ReferenceEvaluator(model, new_ops=ops).run(None, feeds)[0] for ops in (OPS, None))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"],
)
def test_resize_on_any_axes(rng, mode, coordinates):
    for _ in range(60):
        x = noise(rng, [side(rng, 14) for _ in range(rng.integers(1, 6))], pick(rng, ["float32", "float32", "uint8"]))
        roi = rng.uniform(-0.3, 1.3, 2 * x.ndim) if coordinates == "tf_crop_and_resize" else None
        sizes = np.array([pick(rng, [n, side(rng, 16)]) for n in x.shape])
        if (
            coordinates == "half_pixel_symmetric"
        ):  # the reference takes the wrong taps for a centre at 1.9999999999999998
            sizes += (sizes != x.shape) & sizes
        by_scales = [np.float32(np.where(sizes == x.shape, 1, (sizes + pick(rng, [0.01, 0.6])) / x.shape))]
        options = {"nearest_mode": pick(rng, ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])}
        if mode != "nearest":
            options = {
                "antialias": int(rng.integers(2)),
                "exclude_outside": int(rng.integers(2)),
                "cubic_coeff_a": pick(rng, [-0.5, -0.75]),
            }
        inputs = [x, roi, *pick(rng, [by_scales, [None, sizes]])]
        got, want = both_ways(
            "Resize", inputs, mode=mode, coordinate_transformation_mode=coordinates, extrapolation_value=7.0, **options
        )
        assert got.dtype == want.dtype
        np.testing.assert_allclose(
            np.float64(got), want, rtol=0, atol=2e-5 if x.dtype.kind == "f" else mode != "nearest"
        )


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_on_any_axes(rng, mode):
    for _ in range(60):
        x = noise(rng, [4 + side(rng, 5) for _ in range(rng.integers(1, 6))], pick(rng, ["float32", "int64", "bool"]))
        pads = rng.integers(-1, 3, 2 * x.ndim) * rng.integers(0, 2, 2 * x.ndim)
        np.testing.assert_array_equal(*both_ways("Pad", [x, pads, x.dtype.type(1)], mode=mode), strict=True)


def test_old_opsets(rng):
    x, boxes = noise(rng, (1, 2, 4, 5), "float32"), [np.float32([[1, 1, 3, 3]]), np.array([0])]
    np.testing.assert_array_equal(*both_ways("Pad", [x], 2, pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5))
    old = next(both_ways("RoiAlign", [x, *boxes], 10))
    np.testing.assert_allclose(
        old, [*both_ways("RoiAlign", [x, *boxes], coordinate_transformation_mode="output_half_pixel")][1], atol=1e-6
    )
    np.testing.assert_array_equal(
        next(both_ways("Resize", [x, np.float32([1, 1, 2, 3])], 10)), x.repeat(2, 2).repeat(3, 3)
    )


def test_one_resize_node_follows_its_inputs_and_linked_attributes(rng):
    node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"])
    node.attribute.append(AttributeProto(name="mode", ref_attr_name="how", type=AttributeProto.STRING))
    function = helper.make_function("local", "f", ["x", "sizes"], ["y"], [node], [helper.make_opsetid("", 19)], ["how"])
    ours, theirs = (ReferenceEvaluator(function, new_ops=ops) for ops in (OPS, None))
    for _ in range(40):
        feeds = {"x": noise(rng, (pick(rng, [3, 4]), 5), "float32"), "sizes": np.array([6, pick(rng, [2, 7])])}
        attributes = {"how": pick(rng, ["nearest", "linear"])}
        np.testing.assert_allclose(ours.run(None, feeds, attributes), theirs.run(None, feeds, attributes), atol=1e-5)
    with pytest.raises(TypeError) as raised:
        ours.run(None, feeds | {"sizes": feeds["sizes"].astype(float)}, attributes)
    assert "sizes is 6.0" in str(raised.value.__cause__)
