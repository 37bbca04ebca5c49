import copy

import numpy as np
import pytest
import torch
import torchvision
from helpers import noise, pick, side
from torch.testing import assert_close

import pixlane as px
import pixlane.torch as pt
from pixlane.runtime import dispatch

FORMATS = [torch.contiguous_format, torch.channels_last]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def tensor(rng, shape, dtype="float32", memory_format=torch.contiguous_format):
    made = torch.from_numpy(noise(rng, shape, dtype)).contiguous(memory_format=memory_format)
    return made.requires_grad_(made.is_floating_point())


def some_boxes(rng, count, reach, dtype=torch.float32):
    centres, halves = (
        rng.uniform(0, reach, (count, 2)),
        np.exp(rng.uniform(0, np.log(reach / 2), (count, 1))) * rng.uniform(0.7, 1.4, (count, 2)),
    )
    return torch.tensor(np.c_[centres - halves, centres + halves], dtype=dtype)


def assert_same_with_gradients(ours, theirs, inputs, atol=1e-5):
    assert_close(ours, theirs, atol=atol, rtol=1e-5)
    grad = torch.randn(ours.shape, dtype=ours.dtype, generator=torch.Generator().manual_seed(0))
    for got, want in zip(
        *(torch.autograd.grad(each, inputs, grad, retain_graph=True) for each in (ours, theirs)), strict=True
    ):
        assert_close(got, want, atol=atol * max(1, want.abs().max().item()), rtol=1e-5)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_roi_align_and_its_gradient_equal_torchvision(rng, dtype, memory_format):
    for _ in range(30):
        x = tensor(rng, (2, pick(rng, [1, 3, 8, 20, 64]), side(rng, 30), side(rng, 30)), dtype, memory_format)
        boxes = [some_boxes(rng, count, 60, x.dtype) for count in (9, pick(rng, [0, 4]))]
        options = pick(rng, [7, (side(rng, 5), side(rng, 9))]), 0.5, pick(rng, [-1, 2]), bool(rng.integers(2))
        got = pt.RoIAlign(*options)(x, boxes)
        assert_same_with_gradients(got, torchvision.ops.roi_align(x, boxes, *options), [x])
        assert got.is_contiguous(memory_format=memory_format) or x.shape[3] == 1


def pyramid(rng, channels=32, dtype="float32", memory_format=torch.contiguous_format):
    features = {
        str(level): tensor(rng, (2, channels, 64 >> level, 72 >> level), dtype, memory_format) for level in range(4)
    }
    return features, [some_boxes(rng, count, 280) for count in (40, 25)], [(256, 288), (200, 250)]


@pytest.mark.parametrize("memory_format", FORMATS)
def test_the_pyramid_equals_torchvision_and_is_deterministic(rng, threads, memory_format):
    job, arguments = pyramid(rng, 96, memory_format=memory_format), (["0", "1", "2", "3"], 7, 2)
    maps, got = list(job[0].values()), pt.MultiScaleRoIAlign(*arguments)(*job)
    assert_same_with_gradients(got, torchvision.ops.MultiScaleRoIAlign(*arguments)(*job), maps)
    runs = []
    for count in (1, 3):
        threads(count)
        runs.append(torch.autograd.grad(got.square().sum(), maps, retain_graph=True))
    assert all(map(torch.equal, *runs)) and not runs[0][3].any()  # an unused level gets zeros


def test_mask_r_cnn_with_our_poolers():
    torch.manual_seed(0)
    options = {"num_classes": 3, "min_size": 256, "max_size": 320, "box_batch_size_per_image": 32}
    theirs = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, **options)
    ours, images = copy.deepcopy(theirs), [torch.rand(3, 256, 300), torch.rand(3, 200, 256)]
    ours.roi_heads.box_roi_pool = pt.MultiScaleRoIAlign(["0", "1", "2", "3"], 7, 2)
    ours.roi_heads.mask_roi_pool = pt.MultiScaleRoIAlign(["0", "1", "2", "3"], 14, 2)
    results = []
    for model in (ours, theirs):
        pooled = []
        for pooler in (model.roi_heads.box_roi_pool, model.roi_heads.mask_roi_pool):
            pooler.register_forward_hook(lambda module, inputs, output, pooled=pooled: pooled.append(output))
        boxes = torch.tensor([[10.0, 20, 190, 180], [30, 40, 70, 90]])
        targets = [
            {
                "boxes": boxes,
                "labels": torch.tensor([1, 2]),
                "masks": torch.ones(2, *image.shape[1:], dtype=torch.uint8),
            }
            for image in images
        ]
        torch.manual_seed(1)
        sum(model(images, targets).values()).backward()
        results.append([*pooled, *(parameter.grad for parameter in model.backbone.fpn.parameters())])
    for got, want in zip(*results, strict=True):
        assert_close(got, want, rtol=0, atol=1e-3 * want.abs().max().item())
    for got, want in zip(*(result[:2] for result in results), strict=True):
        assert_close(got, want, rtol=0, atol=1e-6 * want.abs().max().item())


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize(
    ("mode", "antialias"),
    [
        ("nearest", False),
        ("nearest-exact", False),
        ("area", False),
        ("lanczos", True),
        *[(mode, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)],
    ],
)
def test_interpolate_equals_torch(rng, mode, antialias, memory_format):
    for _ in range(40):
        dtype = pick(rng, ["float32", "float64", "uint8"][: 2 if mode == "area" else 3])
        x, corners = (
            tensor(rng, (2, pick(rng, [1, 3, 9]), 8 + side(rng, 40), 8 + side(rng, 40)), dtype, memory_format),
            pick(rng, [None, False, True]),
        )
        options = pick(
            rng,
            [
                {"size": (side(rng, 60), 1 + side(rng, 60))},
                {
                    "scale_factor": pick(rng, [2, 0.5, 1.7, (0.37, 2.3)]),
                    "recompute_scale_factor": pick(rng, [None, True]),
                },
            ],
        )
        options |= {"mode": mode, "antialias": antialias, "align_corners": corners if mode.startswith("bi") else None}
        got, want = pt.interpolate(x, **options), torch.nn.functional.interpolate(x, **options)
        assert got.is_contiguous(memory_format=memory_format)
        if dtype == "uint8":
            assert torch.equal(got, want), (x.shape, options)
        else:
            assert_same_with_gradients(got, want, [x], atol=3e-5)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("options", [{"size": (40, 50)}, {"scale_factor": 0.37}])
def test_interpolate_mostly_replays_new_sizes(rng, monkeypatch, memory_format, options):
    plans, launch = [], dispatch.launch
    monkeypatch.setattr(dispatch, "launch", lambda plan, arrays: plans.append(plan) or launch(plan, arrays))
    for sides in rng.integers(70, 200, (300, 2)).tolist():
        x, settings = tensor(rng, (1, 3, *sides), "uint8", memory_format), {"mode": "bilinear", "antialias": True}
        got, want = (each.interpolate(x, **options, **settings) for each in (pt, torch.nn.functional))
        assert torch.equal(got, want), sides
    assert len(plans) < 150


@pytest.mark.parametrize("memory_format", FORMATS)
def test_opcheck_and_gradcheck(rng, memory_format):
    maps, rois = (
        [tensor(rng, (2, 3, 8 >> k, 9 >> k), "float64", memory_format) for k in range(2)],
        torch.tensor([[0, 1, 2, 9, 7.5], [1, -2, 0, 30, 30]]),
    )
    settings = [0.5, 0.25], 0, True, 10.0, 1
    torch.library.opcheck(torch.ops.pixlane.roi_align.default, (maps, rois, 2, 3, *settings))
    torch.library.opcheck(
        torch.ops.pixlane.roi_align_backward.default,
        (torch.ones(2, 3, 2, 3), rois, [2, 3, 8, 9, 2, 3, 4, 4], [True, False], *settings),
    )
    torch.library.opcheck(torch.ops.pixlane.interpolate.default, (maps[0], 5, 13, 0.0, 0.0, "bicubic", False, True))
    assert torch.autograd.gradcheck(lambda *maps: torch.ops.pixlane.roi_align(list(maps), rois, 2, 3, *settings), maps)
    assert torch.autograd.gradcheck(lambda x: pt.interpolate(x, scale_factor=1.7, mode="bilinear"), maps[:1])


def test_compiles_as_one_graph(rng):
    (features, boxes, shapes), pooler = pyramid(rng), pt.MultiScaleRoIAlign(["0", "1", "2", "3"], 7, 2)

    def model(features, boxes):
        enlarged = pt.interpolate(features["1"], scale_factor=2, mode="bilinear")
        return pooler(features, boxes, shapes) + pt.roi_align(enlarged, boxes, 7, 0.25).sin()

    compiled = torch.compile(model, fullgraph=True)
    for some in (boxes, [each[:7] for each in boxes], [each[:9] for each in boxes]):
        assert_close(compiled(features, some), model(features, some))
        gradients = [
            torch.autograd.grad(each(features, some).sum(), list(features.values())) for each in (compiled, model)
        ]
        assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_autocast_keeps_the_features_dtype(rng):
    x, boxes = tensor(rng, (1, 8, 20, 20)).bfloat16(), [some_boxes(rng, 5, 20)]
    with torch.autocast("cpu", torch.bfloat16):
        for ours, theirs in [
            (pt.roi_align(x, boxes, 3), torchvision.ops.roi_align(x, boxes, 3)),
            (
                pt.interpolate(x, 33, mode="bilinear"),
                torch.nn.functional.interpolate(x.float(), 33, mode="bilinear").bfloat16(),
            ),
        ]:
            assert_close(ours, theirs)
            assert_close(*(torch.autograd.grad(each.sum(), x)[0] for each in (ours, theirs)))


def test_other_devices_and_ranks_go_to_torch(rng):
    x, boxes = torch.empty(1, 4, 16, 16, device="meta"), torch.empty(3, 5, device="meta")
    assert pt.roi_align(x, boxes, 2).shape == (3, 4, 2, 2) and pt.interpolate(x, 5).device.type == "meta"
    assert pt.interpolate(tensor(rng, (1, 2, 4)), 8, mode="linear").shape == (1, 2, 8)
    with pytest.raises(ValueError, match="align_corners"):
        pt.interpolate(torch.ones(1, 1, 2, 2), 3, align_corners=True)
    with pytest.raises(ValueError, match="row 0 has the box"):
        pt.roi_align(torch.ones(1, 1, 2, 2), torch.tensor([[0, 0, 0, torch.nan, 1]]), 1)


def test_functions_take_tensors_and_name_those_that_they_cannot():
    assert px.min_max(torch.arange(5)) == (0, 4)
    with pytest.raises(TypeError, match="src cannot be read"):
        px.min_max(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="src"):
        px.min_max(torch.ones(2, device="meta"))


class Pictures(torch.utils.data.Dataset):
    def __init__(self, rng):
        self.images, self.pre = (
            [noise(rng, (500 + 9 * n, 600, 3), "uint8") for n in range(6)],
            px.Preprocess((300, 300)),
        )

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return pt.interpolate(torch.from_numpy(self.pre(self.images[index])), 400, mode="bicubic")[0]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_workers(rng, method):
    pictures = Pictures(rng)
    want = torch.stack([pictures[index] for index in range(6)])
    batches = list(torch.utils.data.DataLoader(pictures, 3, num_workers=2, multiprocessing_context=method, timeout=120))
    assert torch.equal(torch.cat(batches), want)
