"""Every instruction set: the kernel tests, the digest of integer results, and the assembly of the hot loops.

On x86, Neon needs ARM_PYTHON, which `.ci/install-arm` makes. It compiles the digest's loops itself, and leaves those
of the kernel tests to the host (see crossed.py). AVX-512 runs natively where the CPU has it, and widened from AVX2
(see widened.py) where it does not.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pixlane.simd.target import TARGET

HERE = Path(__file__).parent
SSE4 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
AVX2 = f"{SSE4},+avx,+avx2,+fma,+f16c,+bmi,+bmi2"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"
FEATURES = {"avx512vbmi": f"{AVX512},+avx512vbmi,+avx512vnni", "avx512": AVX512, "avx2": AVX2, "sse4": SSE4, "sse2": ""}
TARGETS = [*FEATURES, "neon"] if TARGET.is_x86 else ["neon"]
KERNEL_TESTS = sorted(path.name for path in (HERE.parent / "kernels").glob("test_*.py"))

# What this gave when the integer arithmetic last changed on purpose.
DIGESTS = {
    "resize": "bd4ff6f29f8479c6",
    "roi_align": "76e47e06e7c1868f",
    "quantize": "f709813c3c4066c2",
    "min_max": "f40c6231972f6185",
    "pad": "d1e7722221e4037e",
    "preprocess": "6537c1537a46e75f",
    "halving": "31bcc5d03de8ce4f",
    "blocks": "14f0e5df40e250f3",
}

# For each hot loop, an instruction that it must have on x86 and on Neon.
FLOAT_SUM = "fmadd...ps|mulps|divps", r"fmla v\d+\.4s"
LOOKUP = "pshufb|vperm(.2)?b", "tbl "
INSTRUCTIONS = {
    "blend bytes": ("pmaddubsw|pmullw", r"ml[as] v\d+\.8h|mlal2? v\d+\.8h"),
    "halving": ("pmaddubsw|psrlw", r"v\d+\.8h"),
    "blend words": ("pmaddwd", r"mlal2? v\d+\.4s"),
    "dots": ("pmaddwd", ""),
    "blend shorts": ("pmulhrsw|pmaddwd|pmulhw", "sqrdmulh"),
    **dict.fromkeys(["blend floats", "blend halves", "pixels", "corners", "ending"], FLOAT_SUM),
    **dict.fromkeys(["windows", "window corners", "neighbours", "neighbour corners"], FLOAT_SUM),
    **dict.fromkeys(["stretches", "stretch corners"], FLOAT_SUM),
    **dict.fromkeys(["roi channels", "roi planes", "roi backward", "roi turned"], FLOAT_SUM),
    **dict.fromkeys(["pairs", "runs", "looked-up corners", "pick"], LOOKUP),
    **dict.fromkeys(["transpose words", "transpose bytes"], ("unpck", "zip[12]|trn[12]")),
    "yuv": ("packuswb", "sqxtun|uqxtn"),
    "quantize": ("packuswb", "sqxtun|uqxtn"),
    "dequantize": ("cvtdq2ps", r"scvtf v\d+\.4s"),
    "min_max floats": ("minps", r"fcm.. v\d+\.4s|fmin"),
    "min_max bytes": ("pminub", r"umin v\d+\.16b"),
    "border": ("movups|movdqu", r"stp q|str q"),
}
NEED_A_BYTE_SHUFFLE = {"pairs", "runs", "looked-up corners", "pick", "ending"}
HALF_WIDTH_ON_AVX512 = {"transpose words", "transpose bytes", "roi planes", "yuv", "neighbours", "neighbour corners"}
ONLY_ON = {
    **dict.fromkeys(["windows", "window corners"], "avx"),
    **dict.fromkeys(["stretches", "stretch corners", "dots"], "avx2"),
    "roi turned": "avx512",
}


def python_for(target, runs=True):
    """The command and the environment. With `runs`, the CPU must be able to execute what is compiled."""
    paths = [HERE.parents[1] / "src", HERE.parent, HERE]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    if target == "neon":
        return [os.environ["ARM_PYTHON"] if TARGET.is_x86 else sys.executable], settings
    if runs and not all(TARGET.has(feature[1:]) for feature in FEATURES[target].split(",") if feature):
        if "avx512" not in target or TARGET.isa == "portable":
            pytest.skip(f"this CPU cannot run {target}")
        settings["WIDENED_ISA"], target = target, "avx2"
    return [sys.executable], settings | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": FEATURES[target]}


def report_of(script, target, runs):
    command, settings = python_for(target, runs)
    code = "import widened; " * ("WIDENED_ISA" in settings) + f"import {script}"
    done = subprocess.run([*command, "-c", code], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    isa, report = json.loads(done.stdout)
    assert isa == ("portable" if target.startswith("sse") else target)
    return report


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("file", KERNEL_TESTS)
def test_kernels(file, target):
    command, settings = python_for(target)
    arguments = ["-m", "pytest", "-xq", "-p", "no:cacheprovider", *["-p", "widened"] * ("WIDENED_ISA" in settings)]
    if target == "neon" and TARGET.is_x86:
        arguments, settings["HOST_PYTHON"] = [*arguments, "-p", "crossed"], sys.executable
    done = subprocess.run(
        [*command, *arguments, HERE.parent / "kernels" / file], env=settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.parametrize("target", [target for target in TARGETS if not target.startswith("sse")])
def test_integer_results_are_the_same_bytes(target):
    assert report_of("digest", target, runs=True) == DIGESTS


@pytest.mark.parametrize("target", TARGETS)
def test_hot_loops_are_vector_code(target):
    report = report_of("hot_loops", target, runs=False)
    assert set(report) == {name for name in INSTRUCTIONS if target.startswith(ONLY_ON.get(name, ""))}
    is_vector = re.compile(r"\b[vq]\d+\b" if target == "neon" else r"%[xyz]mm").search
    x86_per_lane = r"v?(pextr|pinsr|(add|sub|mul|div|min|max|cvt\w+|fmadd\w+)s[sd] )|call"
    is_per_lane = re.compile(rf"{x86_per_lane}|(umov|smov|ins|bl) |mov v\d+\.[bhs]\[").match
    for name, loops in report.items():
        if target == "sse2" and name in NEED_A_BYTE_SHUFFLE:
            continue
        is_full = target.startswith("avx512") and name not in HALF_WIDTH_ON_AVX512
        register = "" if not target.startswith("avx") else "%zmm" if is_full else "%[yz]mm"
        wanted = re.compile(f"({INSTRUCTIONS[name][target == 'neon']}).*{register}").search
        hot = [loop for loop in loops if any(map(wanted, loop))]
        assert hot, f"{name} has no loop with {wanted.__self__.pattern}"
        for loop in hot:
            per_lane = [line for line in loop if is_per_lane(line)]
            assert 5 * len(per_lane) <= sum(map(bool, map(is_vector, loop))), (name, per_lane)
