"""The `pixlane` command."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from .files import read_pixels
from .functions import resize
from .kernels.quantization.planner import CODES
from .kernels.scale.info import LIKES, METHODS
from .observer import MinMaxObserver
from .preprocess import Preprocess
from .preprocess.presets import read_config
from .runtime.threads import get_num_threads
from .simd import cache
from .simd.target import TARGET
from .warmup import warm_up

PICTURE_SUFFIXES = {
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png",
    ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
}  # fmt: skip


def _pictures(inputs: Sequence[Path]) -> list[Path]:
    """Files as they are named, and the pictures anywhere below folders, sorted. Hidden files are left out."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for path in inputs:
        if not path.is_dir():
            found.append(path)
            continue
        files = sorted(Path(folder, name) for folder, _, names in os.walk(path, onerror=fail) for name in names)
        visible = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        pictures = [file for file in visible if file.suffix.lower() in PICTURE_SUFFIXES]
        if not pictures:
            raise ValueError(f"{path} holds no pictures")
        if len(pictures) < len(visible):
            print(
                f"pixlane: {path}: passing over {len(visible) - len(pictures)} that are not pictures", file=sys.stderr
            )
        found += pictures
    return found


def _for_each(files: Sequence[Path], action: Callable[[Path], Any], consequence: str) -> None:
    """Go on after a bad file, so that one run names them all."""
    failures = 0
    for file in tqdm(files, unit="image", disable=None if len(files) > 1 else True):
        try:
            action(file)
        except (ValueError, OSError) as error:
            failures += 1
            tqdm.write(f"pixlane: {error}" if str(file) in str(error) else f"pixlane: {file}: {error}", sys.stderr)
    if failures:
        raise ValueError(f"{failures} of {len(files)} files failed; {consequence}")


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder; the output must be a file")
    if not overwrite and os.path.lexists(path):
        raise ValueError(f"{path} exists; pass --overwrite to replace it")


@contextlib.contextmanager
def _whole_file(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    """A file that takes its name only once it is complete."""
    _check_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".pixlane-{os.urandom(8).hex()}")
    try:
        with open(partial, "xb") as file:
            yield file
        _check_free(path, overwrite)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _info(_: argparse.Namespace) -> None:
    folder = cache.folder()
    print(f"pixlane  {version('pixlane')} (NumPy {np.__version__}, Numba {version('numba')})")
    print(f"cpu      {TARGET.cpu} ({TARGET.triple})")
    print(f"isa      {TARGET.isa}, {8 * TARGET.vector_bytes}-bit vectors")
    print(f"threads  {get_num_threads()}")
    print(f"cache    {folder} ({len(list(folder.iterdir()))} files)" if folder else "cache    off: no private folder")


def _warmup(arguments: argparse.Namespace) -> None:
    folder = cache.folder()
    if not folder or not os.access(folder, os.W_OK):
        raise ValueError("there is no cache folder that only this user can write; set PIXLANE_CACHE_DIR to one")
    print(f"{warm_up(lambda jobs: tqdm(jobs, unit='job', disable=None))} variants are ready in {folder}")


def _resize(arguments: argparse.Namespace) -> None:
    source, output = arguments.source, arguments.output

    def resize_file(file: Path) -> None:
        target = (
            output / file.relative_to(source) if source.is_dir() else output / file.name if output.is_dir() else output
        )
        if (kind := Image.registered_extensions().get(target.suffix.lower())) not in Image.SAVE:
            raise ValueError(f"{target} does not end in a format that Pillow writes, such as .png or .jpg")
        with _whole_file(target, arguments.overwrite) as written:
            options = {"method": arguments.method, "antialias": arguments.antialias, "like": arguments.like}
            Image.fromarray(resize(read_pixels(file), arguments.size, **options)).save(written, kind, quality=95)

    files = _pictures([source])
    if source.is_dir() and output.resolve() != source.resolve() and output.resolve().is_relative_to(source.resolve()):
        files = [file for file in files if not file.resolve().is_relative_to(output.resolve())]  # an earlier run's
    _for_each(files, resize_file, "the others were written")


def _preprocessor(arguments: argparse.Namespace) -> Preprocess:
    given = {
        name: value for name, value in vars(arguments).items() if name in _PREPROCESS_OPTIONS and value is not None
    }
    if "quantization" in given:
        scale, zero_point = given["quantization"]
        given["quantization"] = scale, int(zero_point) if zero_point.is_integer() else zero_point
    if arguments.config:
        config = read_config(arguments.config)
        if "pretrained_cfg" in config or "input_size" in config:
            return Preprocess.from_timm(config, **given)
        return Preprocess.from_config(config, processor=arguments.processor, **given)
    if "size" not in given:
        raise ValueError("pass --size or --config")
    return Preprocess(**given)


def _preprocess(arguments: argparse.Namespace) -> None:
    pre, files, output = _preprocessor(arguments), _pictures(arguments.inputs), arguments.output
    shape, dtype = pre.output_spec
    if None in shape:
        raise ValueError("these settings give each image its own size; pass --size for a frame that holds them all")
    with (
        _whole_file(output.with_suffix(".files.json"), arguments.overwrite) as names,
        _whole_file(output, arguments.overwrite) as array,
    ):
        names.write(json.dumps(list(map(str, files)), ensure_ascii=False, indent=1).encode(errors="backslashreplace"))
        header = {"descr": dtype.str, "fortran_order": False, "shape": (len(files), *shape)}
        np.lib.format.write_array_header_1_0(array, header)
        _for_each(files, lambda file: array.write(pre(file).data), "nothing was written")


def _calibrate(arguments: argparse.Namespace) -> None:
    pre, files, observer = _preprocessor(arguments), _pictures(arguments.inputs), MinMaxObserver()
    with (
        _whole_file(arguments.output, arguments.overwrite) if arguments.output else contextlib.nullcontext() as written
    ):
        _for_each(files, lambda file: observer.update(pre(file)), "nothing was written")
        scale, zero_point = observer.qparams(arguments.codes, symmetric=arguments.symmetric, like=arguments.rule)
        found = {"scale": scale.item(), "zero_point": zero_point.item(), "dtype": arguments.codes}
        report = json.dumps(found | {"min": observer.min.item(), "max": observer.max.item(), "images": len(files)})
        written.write(f"{report}\n".encode()) if written else print(report)


def size(text: str) -> tuple[int, int]:
    """HEIGHTxWIDTH, or one number for a square. argparse puts this function's name in its error."""
    height, _, width = text.lower().partition("x")
    return int(height), int(width or height)


_RESIZE_OPTIONS: dict[str, dict[str, Any]] = {
    "size": {"type": size, "metavar": "HxW", "help": "height x width, or one number for a square"},
    "method": {"choices": METHODS},
    "antialias": {"action": argparse.BooleanOptionalAction},
    "like": {"choices": LIKES[1:], "help": "give this library's pixels"},
}
_VALUE_OPTIONS: dict[str, dict[str, Any]] = {
    **_RESIZE_OPTIONS,
    "fit": {"choices": ("stretch", "letterbox", "crop", "pad")},
    "shortest_edge": {"type": int},
    "fill": {"type": int, "nargs": "+"},
    "order": {"choices": ("rgb", "bgr")},
    "mean": {"type": float, "nargs": "+"},
    "std": {"type": float, "nargs": "+"},
}
_PREPROCESS_OPTIONS: dict[str, dict[str, Any]] = {
    **_VALUE_OPTIONS,
    "layout": {"choices": ("NCHW", "NHWC")},
    "dtype": {"choices": ("float32", "float16", *CODES)},
    "quantization": {"type": float, "nargs": 2, "metavar": ("SCALE", "ZERO_POINT")},
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pixlane", description="Resize and preprocess images for vision networks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., None], summary: str, options: dict[str, dict[str, Any]]) -> argparse.ArgumentParser:
        added = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary)
        added.set_defaults(run=run)
        for name, settings in options.items():
            added.add_argument(f"--{name.replace('_', '-')}", **settings)
        if options:
            added.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
        return added

    command(_info, "show the CPU, instruction set, threads and compile cache", {})
    command(_warmup, "fill the compile cache ahead of time", {})
    required_size = {"size": _RESIZE_OPTIONS["size"] | {"required": True}}
    resizing = command(_resize, "resize a picture, or a folder of them, to 8-bit RGB", _RESIZE_OPTIONS | required_size)
    resizing.set_defaults(method="bilinear")
    resizing.add_argument("source", type=Path)
    resizing.add_argument("output", type=Path, help="a file, or a folder for a folder")
    batching = command(_preprocess, "write pictures to one .npy, and their names to a .files.json", _PREPROCESS_OPTIONS)
    calibrating = command(_calibrate, "find the scale and zero point of preprocessed pictures, as JSON", _VALUE_OPTIONS)
    for each in (batching, calibrating):
        each.add_argument("inputs", type=Path, nargs="+", help="files or folders")
        each.add_argument("-o", "--output", type=Path, required=each is batching)
        each.add_argument("--config", type=Path, help="a Hugging Face preprocessor_config.json or a timm config.json")
        each.add_argument("--processor", help="the Hugging Face class, if the file does not name it")
    calibrating.add_argument("--dtype", dest="codes", choices=CODES, default="uint8")
    calibrating.add_argument("--symmetric", action="store_true")
    calibrating.add_argument(
        "--rule", choices=("onnxruntime", "torch"), default="onnxruntime", help="whose formula to use"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        print(f"pixlane: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
