"""Time pixlane beside its peers. Without arguments, it rewrites this instruction set's page in docs."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cv2
import suites
import torch
from timing import has_two_cores, measure, median_time

import pixlane as px
from pixlane.simd.target import TARGET

DOCS = Path(__file__).parents[1] / "docs"
NAMES = {"avx512vbmi": "AVX-512", "avx2": "AVX2", "neon": "Neon"}
QUICK = {"rounds": 3, "seconds": 0.006}  # for the hundreds of jobs in the sweep
PATIENCE = 300  # seconds into a suite, after which it gives up if it finds no second core
PACKAGES = [
    "numpy",
    "numba",
    "pillow",
    "opencv-python-headless",
    "torch",
    "torchvision",
    "onnxruntime",
    "cykooz.resizer",
]
START_UP = """
import time
start = time.perf_counter()
import numpy as np, pixlane as px
px.resize(np.zeros((1080, 1920, 3), "uint8"), (224, 224))
print(time.perf_counter() - start)
"""


def row(result):
    ours, theirs = result.ours * 1e6, result.theirs * 1e6
    return f"| {result.name} | {ours:,.1f} | {result.peer} | {theirs:,.1f} | {result.speedup:.2f}x |"


def table(results):
    return "\n".join(
        ["| job | pixlane, us | fastest peer | its time, us | speed-up |", "|---|--:|---|--:|--:|", *map(row, results)]
    )


def run(suite, only="", **settings):
    results = []
    for job in suite():
        if re.search(only, job.name):
            results.append(measure(job, **settings))
            print(row(results[-1]), flush=True)
    return results


def slow_corners(results):
    """The jobs that take over three times as long for each byte as the median of their family."""
    lines = ["| job | ps for each byte | its family's median | speed-up |", "|---|--:|--:|--:|"]
    for result in results:
        median = statistics.median(each.picoseconds for each in results if each.family == result.family)
        if result.picoseconds > 3 * median:
            lines.append(f"| {result.name} | {result.picoseconds:.0f} | {median:.0f} | {result.speedup:.1f}x |")
    return "\n".join(lines)


def wait_for_two_cores(deadline):
    """The test is noisy, so it gets some seconds even after the deadline."""
    deadline = max(deadline, time.monotonic() + 10)
    while not has_two_cores():
        if time.monotonic() > deadline:
            sys.exit("The machine is not running two threads side by side, so their gain cannot be measured now.")
        time.sleep(0.1)


def second_thread(suite, only="", rounds=5, seconds=0.02):
    """Each job's name, its time on one thread, and its gain from two.

    The gain is the median of the rounds' ratios. Best times would favour one thread, which needs just one quiet core.
    """

    def on(count, call):
        px.set_num_threads(count)
        return call()

    gains, deadline = [], time.monotonic() + PATIENCE
    for job in suite():
        if re.search(only, job.name):
            wait_for_two_cores(deadline)
            pairs = [[median_time(partial(on, count, job.ours), seconds) for count in (1, 2)] for _ in range(rounds)]
            gains.append((job.name, min(pairs)[0], statistics.median(one / two for one, two in pairs)))
            print(gain_table(gains[-1:]).splitlines()[-1], flush=True)
    px.set_num_threads(1)
    return gains


def gain_table(gains):
    rows = (f"| {name} | {seconds * 1e6:,.0f} | {gain:.2f}x |" for name, seconds, gain in gains)
    return "\n".join(["| job | one thread, us | gain from a second |", "|---|--:|--:|", *rows])


def start_up():
    """Seconds from nothing to a first resize, with an empty cache and then with that one."""
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"PIXLANE_CACHE_DIR": folder}
        cold, *warm = (float(subprocess.check_output([sys.executable, "-c", START_UP], env=settings)) for _ in range(6))
    return cold, statistics.median(warm)


def draw(results):
    from matplotlib.figure import Figure

    figure = Figure((11, 0.3 * len(results) + 0.8), layout="constrained")
    axes = figure.subplots()
    for result in results:
        axes.barh(result.name, result.speedup - 1, 0.7, left=1, color="#2a6f97")
        axes.text(max(result.speedup, 1), result.name, f" {result.speedup:.1f}x {result.peer}", fontsize=9, va="center")
    axes.set(
        xscale="log",
        xlim=(0.8, 150),
        ylim=(len(results) - 0.4, -0.6),
        xlabel=f"times the fastest peer's speed, one {TARGET.isa} core",
    )
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.minorticks_off()
    axes.tick_params(labelsize=9, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=90)


def write_page():
    headline = run(suites.headline)
    ways_in = run(suites.ways_in)
    sweep = run(suites.sweep, **QUICK)
    raced, (cold, warm) = [result for result in sweep if result.peer != "none"], start_up()
    lost = sorted((result for result in raced if result.speedup < 1), key=lambda result: result.speedup)
    gains = second_thread(suites.sweep, **QUICK)
    long_gains = [gain for _, seconds, gain in gains if seconds > 200e-6]
    page = (
        (Path(__file__).with_name("performance.md.in"))
        .read_text()
        .format(
            machine=f"{TARGET.cpu} ({TARGET.isa}), {os.cpu_count()} cores, Python {platform.python_version()}",
            isa=NAMES.get(TARGET.isa, TARGET.isa),
            revision=subprocess.getoutput("git describe --always --dirty"),
            versions=", ".join(f"{name} {version(name)}" for name in PACKAGES),
            headline=table(headline),
            mean=statistics.geometric_mean(result.speedup for result in headline),
            ways_in=table(ways_in),
            raced=len(raced),
            swept=len(sweep),
            sweep_mean=statistics.geometric_mean(result.speedup for result in raced),
            lost=table(lost) if lost else "There are none.",
            corners=slow_corners(sweep),
            threads=gain_table(second_thread(suites.headline)),
            long_jobs=len(long_gains),
            long_gain=statistics.median(long_gains),
            long_enough=sum(gain >= 1.7 for gain in long_gains),
            losing=sum(gain < 0.9 for *_, gain in gains),
            least_gain=min(gain for *_, gain in gains),
            cold=cold,
            warm=warm,
        )
    )
    if TARGET.isa == "avx512vbmi":  # the README shows this one
        (DOCS / "performance.md").write_text(page)
        draw(headline)
    else:
        (DOCS / f"performance-{TARGET.isa}.md").write_text(page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=["headline", "ways_in", "sweep"], help="only print this one")
    parser.add_argument("--threads", action="store_true", help="print the suite's gains from a second thread")
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    arguments = parser.parse_args()
    for limit in (px.set_num_threads, cv2.setNumThreads, torch.set_num_threads):
        limit(1)
    if arguments.suite:
        timed = second_thread if arguments.threads else run
        timed(getattr(suites, arguments.suite), arguments.only, **QUICK if arguments.suite == "sweep" else {})
    else:
        write_page()


if __name__ == "__main__":
    main()
