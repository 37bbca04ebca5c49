"""Preprocess against the separate steps that it fuses."""

import pickle

import numpy as np
import pytest
import reference
from helpers import assert_same_bytes, noise, peak_memory, pick, scrambled, side
from PIL import Image

import pixlane as px

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OUTPUTS = [
    {"dtype": "float32", "mean": MEAN, "std": STD},
    {"dtype": "float16", "mean": MEAN, "std": STD},
    {"dtype": "uint8"},
    {"dtype": "int8", "quantization": (1 / 255, -128)},
    {"dtype": "int8", "quantization": (0.0171, 3), "mean": MEAN, "std": STD},
    {"dtype": "uint8", "quantization": (2 / 255, 1)},  # every other value is a tie
    {"dtype": "int16", "quantization": (1e-4, -7), "mean": 0.5, "std": 0.1},
]


def step_by_step(pre, rgb):
    """One image's result, channels last."""
    geometry = pre.geometry(rgb.shape[:2])
    shown, place = geometry.overlap()
    resized = px.resize(rgb, geometry.resized, method=pre.method, antialias=pre.antialias, like=pre.like)
    pixels = np.full((*geometry.frame, 3), pre.fill, np.uint8)
    pixels[place] = resized[shown][..., :: -1 if pre.order == "bgr" else 1]
    values = (np.float32(pixels) / 255 - np.float32(pre.mean)) / np.float32(pre.std)
    if pre.quantization:
        return reference.quantize(values, *pre.quantization, pre.dtype)
    return pixels if pre.dtype == "uint8" else values.astype(pre.dtype)


@pytest.mark.parametrize("output", OUTPUTS, ids=range(len(OUTPUTS)))
@pytest.mark.parametrize("like", [None, "pillow", "opencv", "torch"])
def test_equals_the_separate_steps(rng, like, output):
    for _ in range(25):
        choices = {
            "fit": ["stretch", "letterbox", "crop"],
            "method": ["nearest", "bilinear", "bicubic", "area"],
            "antialias": [False, True],
            "source": ["rgb", "bgr", "gray"],
            "order": ["rgb", "bgr"],
            "layout": ["NCHW", "NHWC"],
            "fill": [114, (1, 2, 250)],
        }
        options = {name: pick(rng, values) for name, values in choices.items()}
        pre, rgb = (
            px.Preprocess((side(rng), side(rng)), like=like, **output, **options),
            noise(rng, (side(rng), side(rng), 3), "uint8"),
        )
        if pre.source == "gray":
            rgb = rgb[..., [0, 0, 0]]
        image = {"rgb": rgb, "bgr": rgb[..., ::-1].copy(), "gray": rgb[..., 0].copy()}[pre.source]
        got, want = pre(image), step_by_step(pre, rgb)
        assert (got.shape[1:], got.dtype) == pre.output_spec
        assert_same_bytes(pre(scrambled(rng, image), out=scrambled(rng, np.zeros_like(got))), got)
        got = got[0] if pre.layout == "NHWC" else got[0].transpose(1, 2, 0)
        if like or got.dtype.kind != "f":
            assert_same_bytes(got, want)
        else:
            np.testing.assert_allclose(got, want, rtol=0, atol=5e-7 if got.itemsize == 4 else 2e-3)


@pytest.mark.parametrize("output", OUTPUTS, ids=range(len(OUTPUTS)))
def test_small_pictures_that_keep_their_size(rng, output):
    for size in [(4, 1), (4, 9), (8, 3), (28, 28), (30, 32), (64, 64), (68, 64), (240, 10)]:
        fit, layout = pick(rng, ["stretch", "letterbox", "crop", "pad"]), pick(rng, ["NCHW", "NHWC"])
        pre = px.Preprocess(size, fit=fit, layout=layout, like="pillow", **output)
        stack = noise(rng, (3, *size, 3), "uint8")
        for images in (stack, stack[:, ::-1, ::-1], stack[..., ::-1], scrambled(rng, stack)):
            want = np.stack([step_by_step(pre, image) for image in images])
            want = want if layout == "NHWC" else want.transpose(0, 3, 1, 2)
            assert_same_bytes(pre(images), want)
            assert_same_bytes(pre(images[1]), want[1:2])
            assert_same_bytes(pre(list(images), out=scrambled(rng, np.zeros_like(want))), want)


def test_small_examples():
    pre = px.Preprocess((4, 4), fit="letterbox", fill=114, dtype="uint8")
    assert pre(np.full((4, 8, 3), 10, np.uint8))[0, :, :, 0].tolist() == [[114, 10, 10, 114]] * 3
    assert (pre.geometry((4, 8)).scale, pre.geometry((4, 8)).offset) == ((0.5, 0.5), (1, 0))
    got = px.Preprocess((1, 1), mean=(0.5, 0.25, 0.1), std=(0.5, 0.25, 0.2))(np.uint8([[[255, 0, 51]]]))
    np.testing.assert_allclose(got.ravel(), [1, -1, 0.5], atol=1e-6)
    levels = np.arange(256, dtype=np.uint8)[None]
    assert_same_bytes(px.Preprocess((1, 256), source="gray", order="gray")(levels)[0, 0], np.float32(levels) / 255)


@pytest.mark.parametrize("count", [0, 1, 3, 20])
def test_a_list_is_its_images_one_by_one(rng, threads, count):
    threads(2)
    pre, images = (
        px.Preprocess((60, 70), fit="letterbox"),
        [noise(rng, (side(rng), side(rng), 3), "uint8") for _ in range(count)],
    )
    assert_same_bytes(pre(images), np.concatenate([np.empty((0, 3, 60, 70), "f4"), *map(pre, images)]))
    stack = noise(rng, (count, 9, 8, 3), "uint8")
    assert pre(stack).shape == (count, 3, 60, 70)
    assert_same_bytes(pre(stack), pre(list(stack)))


@pytest.mark.parametrize("output", OUTPUTS, ids=range(len(OUTPUTS)))
def test_images_of_one_size_give_what_each_gives_alone(rng, threads, output):
    threads(2)
    for _ in range(20):
        source, layout = pick(rng, ["rgb", "bgr", "gray"]), pick(rng, ["NCHW", "NHWC"])
        fit, method = pick(rng, ["stretch", "letterbox", "crop"]), pick(rng, ["nearest", "bilinear", "bicubic"])
        pre = px.Preprocess((side(rng), side(rng)), fit=fit, method=method, source=source, layout=layout, **output)
        stack = noise(rng, (pick(rng, [1, 2, 37]), side(rng), side(rng), 1 if source == "gray" else 3), "uint8")
        want = np.concatenate([pre(image) for image in stack])
        for images in (stack, scrambled(rng, stack), list(stack), [image.copy() for image in stack]):
            assert_same_bytes(pre(images), want)
            assert_same_bytes(pre(images, out=scrambled(rng, np.zeros_like(want))), want)


@pytest.mark.parametrize("output", OUTPUTS, ids=range(len(OUTPUTS)))
def test_a_batch_that_bypasses_the_cache_is_the_same_at_any_alignment(rng, monkeypatch, output):
    for _ in range(40):
        size = pick(rng, [(64, side(rng) + 15), (side(rng), 64), (side(rng), side(rng))])
        options = {"fit": pick(rng, ["stretch", "letterbox"]), "method": pick(rng, ["nearest", "bilinear"])}
        pre = px.Preprocess(size, **output, **options)
        images = [noise(rng, (side(rng), side(rng), 3), "uint8") for _ in range(2)]
        want, skew = pre(images), int(rng.integers(1, 65))
        room = np.full(want.nbytes + 128, 0x5A, np.uint8)
        with monkeypatch.context() as patch:
            patch.setattr("pixlane.preprocess.planner.LARGE_BYTES", 0)
            assert_same_bytes(pre(images, room[skew : skew + want.nbytes].view(want.dtype).reshape(want.shape)), want)
        assert np.all(room[:skew] == 0x5A) and np.all(room[skew + want.nbytes :] == 0x5A)


@pytest.mark.parametrize("like", [None, "opencv"])
@pytest.mark.parametrize("source", ["nv12", "i420"])
def test_a_list_may_mix_frames_and_pictures(rng, threads, source, like):
    threads(2)
    options = {"fit": "letterbox", "fill": 9, "source": source, "matrix": "bt601", "like": like}
    for method in ("nearest", "bilinear", "bicubic"):
        pre = px.Preprocess((90, 130), method=method, **options)
        images = [noise(rng, (3 * side(rng), 2 * side(rng)), "uint8") for _ in range(9)]
        images.insert(4, Image.fromarray(noise(rng, (700, 300, 3), "uint8")))
        assert_same_bytes(pre(images), np.concatenate([pre(image) for image in images]))


@pytest.mark.parametrize("like", [None, "opencv"])
@pytest.mark.parametrize("source", ["nv12", "nv21", "i420"])
def test_frames_of_one_size_give_what_each_gives_in_a_mixed_list(rng, threads, source, like):
    threads(2)
    for count in (1, 2, 3, 17) * 3:
        options = {"fit": pick(rng, ["letterbox", "crop"]), "method": pick(rng, ["nearest", "bilinear", "bicubic"])}
        pre = px.Preprocess((side(rng), side(rng)), source=source, matrix="bt709", like=like, **options)
        frames = list(noise(rng, (count, 3 * side(rng), 2 * side(rng)), "uint8"))
        assert_same_bytes(pre(frames), pre([*frames, np.zeros((3, 998), np.uint8)])[:-1])


def test_pad_fills_with_zero_after_normalizing_and_gives_the_mask(rng):
    pre, images = (
        px.Preprocess(None, fit="pad", mean=0.5),
        [noise(rng, (*size, 3), "uint8") for size in [(3, 9), (5, 4)]],
    )
    batch = pre.batch(images)
    assert (
        batch.mask.dtype == np.int64 and batch.mask.sum((1, 2)).tolist() == [27, 20] and batch.mask.shape == (2, 5, 9)
    )
    assert_same_bytes(batch.values[1, :, :, :4], pre(images[1])[0])
    assert not (batch.values * (1 - batch.mask[:, None])).any()


@pytest.mark.parametrize("count", [2, 500])
def test_a_repeated_list_is_read_and_checked_afresh(rng, count):
    pre = px.Preprocess((6, 5), layout="NHWC", dtype="uint8", order="bgr")
    for _ in range(4):
        stack = noise(rng, (count, 6, 5, 3), "uint8")
        want = stack[::-1, ..., ::-1].copy()
        assert_same_bytes(pre(list(stack[::-1])), want)
        assert_same_bytes(pre(list(stack[::-1]), out=np.empty_like(stack)), want)
        assert_same_bytes(pre(list(stack[::-1]), out=stack), want)
    with pytest.raises(TypeError, match=rf"images\[{count - 1}\] has dtype int8"):
        pre([*stack[1:], stack[0].view(np.int8)])


@pytest.mark.parametrize("like", [None, "opencv"])
@pytest.mark.parametrize("source", ["nv12", "i420"])
def test_out_may_overlap_a_repeated_list_of_frames(rng, source, like):
    for width in (6, 64):
        pre = px.Preprocess((8, width), source=source, matrix="bt601", like=like, layout="NHWC", dtype="uint8")
        for _ in range(4):
            out = noise(rng, (2, 8, width, 3), "uint8")
            frames = list(out.reshape(4, 12, width)[::-2])
            want = np.concatenate([pre(frame) for frame in frames])
            assert_same_bytes(pre(frames, out=out), want)


def test_out_may_overlap_the_image(rng):
    pre, buffer = (
        px.Preprocess((40, 50), layout="NHWC", dtype="uint8", order="bgr"),
        noise(rng, (1, 40, 50, 3), "uint8"),
    )
    for given in (lambda: buffer[0, :20], lambda: [buffer[0, :20]], lambda: buffer[:, :20]):
        want = pre(given())
        assert_same_bytes(pre(given(), out=buffer), want)


@pytest.mark.parametrize("source", ["nv12", "nv21", "i420"])
@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
@pytest.mark.parametrize("full_range", [False, True])
def test_yuv_planes_are_resized_and_then_converted(rng, source, matrix, red, blue, full_range):
    for _ in range(12):
        height, width = side(rng), side(rng)
        y, u, v = (noise(rng, shape, "uint8") for shape in [(height, width), *[(-(-height // 2), -(-width // 2))] * 2])
        planes = (y, u, v) if source == "i420" else (y, np.stack([u, v] if source == "nv12" else [v, u], -1))
        options = {
            "method": pick(rng, ["nearest", "bilinear", "bicubic"]),
            "fit": pick(rng, ["stretch", "crop", "letterbox"]),
        }
        pre = px.Preprocess(
            (side(rng), side(rng)),
            source=source,
            matrix=matrix,
            full_range=full_range,
            layout="NHWC",
            dtype="uint8",
            **options,
        )
        geometry, got = pre.geometry(y.shape), pre(tuple(scrambled(rng, plane) for plane in planes))
        shown, place = geometry.overlap()
        luma, cb, cr = (np.float64(px.resize(plane, geometry.resized, method=pre.method)[shown]) for plane in (y, u, v))
        luma, gain = (luma, 1) if full_range else ((luma - 16).clip(0) * 255 / 219, 255 / 224)
        r, b = luma + 2 * (1 - red) * gain * (cr - 128), luma + 2 * (1 - blue) * gain * (cb - 128)
        exact = np.stack([r, (luma - red * r - blue * b) / (1 - red - blue), b], -1).clip(0, 255)
        assert np.abs(got[0][place] - exact).max() < 0.501
        for like in (None, "opencv"):
            chosen = pre.replace(like=like)
            assert_same_bytes(chosen(tuple(scrambled(rng, plane) for plane in planes)), chosen(planes))
            if height % 2 == width % 2 == 0:
                assert_same_bytes(
                    chosen(np.concatenate([plane.ravel() for plane in planes]).reshape(-1, width)), chosen(planes)
                )


@pytest.mark.parametrize("source", ["nv12", "nv21", "i420"])
def test_yuv_that_keeps_its_size_is_decoded_in_place_as_opencv_does(rng, source):
    for width in [*range(28, 38), *range(62, 68), 131, 300]:
        y, u, v = (noise(rng, shape, "uint8") for shape in [(4, width), *[(2, -(-width // 2))] * 2])
        planes = (y, u, v) if source == "i420" else (y, np.stack([u, v] if source == "nv12" else [v, u], -1))
        luma = (np.int64(y) - 16).clip(0) * 1220542 + (1 << 19)
        cb, cr = (np.int64(plane).repeat(2, 0).repeat(2, 1)[:, :width] - 128 for plane in (u, v))
        sums = np.stack([luma + 1673527 * cr, luma - 409993 * cb - 852492 * cr, luma + 2116026 * cb], -1)
        images = [planes]
        if width % 2 == 0:
            frame = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, width)
            images += [frame, [frame], np.pad(frame, 3)[3:-3, 3:-3], np.asfortranarray(frame)]
        pre = px.Preprocess(y.shape, source=source, matrix="bt601", like="opencv", layout="NHWC", dtype="uint8")
        for image in images:
            room = np.full((1, 4, width + 2, 3), 77, np.uint8)
            assert_same_bytes(pre(image, out=room[:, :, 1:-1])[0], np.uint8((sums >> 20).clip(0, 255)))
            assert (room[:, :, [0, -1]] == 77).all()


def test_crops_are_rounded_clipped_and_resized_alone(rng):
    pre, image = px.Preprocess((24, 24), method="bicubic"), noise(rng, (50, 60, 3), "uint8")
    boxes = [[0.5, 1.5, 20.4, 30.6], [-9, -9, 1e9, 7], [59, 49, 60, 50]]
    assert_same_bytes(pre.crops(image, boxes), pre([image[2:31, :20], image[:7], image[49:, 59:]]))
    assert pre.crops(image, []).shape == (0, 3, 24, 24)
    out = np.zeros((2, 3, 24, 24), np.float32)
    for bad in ([5, 5, 5.2, 9], [70, 0, 80, 9], [9, 9, 0, 0], [0, 0, np.nan, 9], [0, 0, np.inf, 9]):
        with pytest.raises(ValueError, match="boxes row 1"):
            pre.crops(image, [boxes[0], bad], out=out)
    assert not out.any()
    y, uv, yuv = image[..., 0], image[:25, :30, 1:], pre.replace(source="nv12", matrix="bt709")
    assert_same_bytes(yuv.crops((y, uv), [[3, 5, 21, 30]]), yuv((y[4:30, 2:21], uv[2:15, 1:11])))


@pytest.mark.parametrize(
    ("pre", "source", "want"),
    [
        (px.Preprocess.yolo(640), (1080, 1920), ((360, 640), (140, 0), (640, 640))),
        (px.Preprocess.yolo(640, stride=32), (1080, 1920), ((360, 640), (12, 0), (384, 640))),
        (px.Preprocess.yolo(640), (427, 640), ((427, 640), (106, 0), (640, 640))),
        (px.Preprocess.yolo(640, scale_up=False), (100, 201), ((100, 201), (270, 219), (640, 640))),
        (px.Preprocess((224, 224), fit="crop"), (375, 500), ((224, 298), (0, -37), (224, 224))),
        (px.Preprocess((224, 224), fit="crop", shortest_edge=235), (235, 237), ((235, 237), (-5, -6), (224, 224))),
        (
            px.Preprocess.from_timm({"input_size": [3, 224, 224], "crop_pct": 0.95}),
            (235, 237),
            ((235, 237), (-6, -6), (224, 224)),
        ),
        (
            px.Preprocess.from_config({}, processor="DetrImageProcessor"),
            (1080, 1920),
            ((750, 1333), (0, 0), (750, 1333)),
        ),
        (
            px.Preprocess.from_config({}, processor="DetrImageProcessor"),
            (1817, 755),
            ((1332, 554), (0, 0), (1332, 554)),
        ),
    ],
)
def test_geometry(pre, source, want):
    assert pre.geometry(source)[1:] == want


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
def test_boxes_points_and_masks_follow_the_pixels(fit):
    pre, image = px.Preprocess((60, 60), fit=fit, method="nearest", dtype="uint8"), np.zeros((20, 30, 3), np.uint8)
    image[4:10, 12:18] = 1
    geometry, painted = pre.geometry((20, 30)), pre(image)[0, 0]
    (box,) = geometry.boxes_to_model([[12, 4, 18, 10, 0.9]])
    rows, columns = np.nonzero(painted)
    assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.9]
    assert geometry.boxes_to_source(box).tolist() == [12, 4, 18, 10, 0.9]
    assert geometry.points_to_source(geometry.points_to_model([[-3, 50]])).tolist() == [[-3, 50]]
    assert geometry.boxes_to_source([[-999, -999, 999, 999]]).tolist() == [[0, 0, 30, 20]]
    assert np.array_equal(geometry.masks_to_model(image[..., 0] > 0), painted)
    assert np.array_equal(geometry.masks_to_source(painted[None, None]), image[None, None, ..., 0])


def test_is_immutable_and_pickles(rng):
    mean, image = np.array(MEAN), noise(rng, (30, 40, 3), "uint8")
    pre = px.Preprocess([20, 20], mean=mean, dtype=np.float16)
    want, twin = pre(image), pickle.loads(pickle.dumps(pre))
    mean[:] = 0
    assert twin == pre and hash(twin) == hash(pre) and pre.mean == MEAN and "size=(20, 20)" in repr(pre)
    assert_same_bytes(twin(image), want)
    with pytest.raises(AttributeError, match="cannot be changed"):
        pre.mean = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": None}, "size is None"),
        ({"fit": "fill"}, "fit is 'fill'"),
        ({"shortest_edge": 9}, "has no use for it"),
        ({"dtype": "uint8", "mean": 0.5}, "keeps the pixels"),
        ({"dtype": "int8"}, "needs .scale, zero_point."),
        ({"quantization": (1, 0)}, "needs an integer dtype"),
        ({"std": (1, 0, 1)}, "std is"),
        ({"mean": (1, 2)}, "each of 3 channels"),
        ({"mean": np.nan}, "mean is nan"),
        ({"fill": 256}, "fill is 256"),
        ({"source": "nv12"}, "matrix is None"),
        ({"matrix": "bt601"}, "has no use for them"),
        ({"order": "gray"}, "order is 'gray'"),
        ({"layout": "HWC"}, "layout is 'HWC'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        px.Preprocess(**{"size": (8, 8)} | options)


@pytest.mark.parametrize(
    ("source", "image", "message"),
    [
        ("rgb", np.zeros((4, 4, 4), np.uint8), r"images\[1\] has shape \(4, 4, 4\)"),
        ("rgb", np.zeros((4, 4), np.uint8), "source='gray'"),
        ("rgb", np.zeros((4, 4, 3), np.uint16), "has dtype uint16"),
        ("rgb", np.zeros((0, 4, 3), np.uint8), "height and width"),
        ("nv12", np.zeros((7, 4), np.uint8), "H and W even"),
        ("nv12", (np.zeros((4, 4), np.uint8), np.zeros((2, 2), np.uint8)), "planes of shapes"),
    ],
)
def test_a_bad_image_is_named_and_nothing_is_written(source, image, message):
    pre, out = (
        px.Preprocess((2, 2), source=source, matrix="bt601" if source == "nv12" else None),
        np.zeros((2, 3, 2, 2), "f4"),
    )
    with pytest.raises((ValueError, TypeError), match=message):
        pre([np.full((6, 4, 3) if source == "rgb" else (6, 4), 200, np.uint8), image], out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"image_processor_type": "SamImageProcessor"}, "SamImageProcessor"),
        ({"size": 224, "crop_size": 200}, "no image_processor_type"),
        ({"image_processor_type": "ViTImageProcessor", "do_flip_channel_order": True}, "do_flip_channel_order"),
        ({"image_processor_type": "ViTImageProcessor", "do_pad": True}, "do_pad"),
        ({"image_processor_type": "ViTImageProcessor", "resample": 5}, "resample is 5"),
        ({"image_processor_type": "DetrImageProcessor", "size": {"max_height": 9, "max_width": 9}}, "max_height"),
    ],
)
def test_a_config_that_may_change_pixels_raises(config, message):
    with pytest.raises(ValueError, match=message):
        px.Preprocess.from_config(config)


def test_a_config_without_a_class_takes_it_from_the_model(tmp_path):
    path = tmp_path / "preprocessor_config.json"
    path.write_text('{"size": 224, "image_mean": 0.5, "image_std": 0.5}', encoding="utf-8-sig")
    assert px.Preprocess.from_config(path).fit == "stretch"
    path.with_name("config.json").write_text('{"model_type": "resnet"}')
    assert px.Preprocess.from_config(path).shortest_edge == 256
    path.write_text('{"size": 224,')
    with pytest.raises(ValueError, match=r"preprocessor_config\.json is not valid JSON"):
        px.Preprocess.from_config(path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"like": "pillow"},
        {"source": "nv12", "matrix": "bt709"},
        {"source": "nv12", "matrix": "bt601", "like": "opencv"},
    ],
)
def test_has_no_full_size_temporary(threads, options):
    threads(1)
    pre, out = px.Preprocess((2000, 300), **options), np.empty((1, 3, 2000, 300), np.float32)
    image = np.zeros((6000, 500) if "source" in options else (4000, 500, 3), np.uint8)
    assert peak_memory(lambda: pre(image, out=out)) < 2000 * 300 * 3 / 6
