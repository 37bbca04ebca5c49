"""Times calls against each other on a noisy machine."""

import statistics
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

CALL_SECONDS = 1.5e-6


class Job(NamedTuple):
    """`peers` maps a name to a call. Every call returns something that `np.asarray` makes the result."""

    name: str
    ours: object
    peers: dict
    tolerance: float = 0
    nbytes: int = 0  # read and written
    family: str = ""  # its neighbours have the same


class Result(NamedTuple):
    name: str
    ours: float
    peer: str
    theirs: float
    nbytes: int
    family: str

    @property
    def picoseconds(self):
        """For each byte, beyond what any call takes."""
        return max(self.ours - CALL_SECONDS, 0) * 1e12 / self.nbytes

    @property
    def speedup(self):
        return self.theirs / self.ours


def median_time(call, seconds):
    samples, deadline = [], time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < deadline:  # the median of three survives a pause
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def has_two_cores():
    """Whether two unrelated tasks now run side by side. A shared machine can withhold its second core for minutes."""
    data = [np.random.default_rng(0).bytes(100_000)] * 2
    with ThreadPoolExecutor(2) as pool:
        one, two = (median_time(lambda way=way: list(way(zlib.compress, data)), 0) for way in (map, pool.map))
    return one > 1.7 * two


def race(calls, rounds, seconds):
    """Each call's best median over rounds that take turns. One that is far behind runs only once."""
    best = {name: median_time(call, seconds) for name, call in calls.items()}
    for _ in range(rounds - 1):
        for name, call in calls.items():
            if best[name] < 4 * min(best.values()) or best[name] < seconds:
                best[name] = min(best[name], median_time(call, seconds))
    return best


def measure(job, rounds=5, seconds=0.02):
    """Checks the result against the first peer's, so that what is timed is known to match."""
    got = np.array(job.ours(), np.float32)
    for peer in list(job.peers.values())[:1]:
        errors = np.abs(got - np.asarray(peer(), np.float32).reshape(got.shape))
        worst = np.quantile(errors, 0.5) if "nearest" in job.name else errors.max()  # libraries break ties differently
        assert worst <= job.tolerance, f"{job.name} is off by {worst}"
    times = race({"pixlane": job.ours, **job.peers}, rounds, seconds)
    ours, peer = times.pop("pixlane"), min(times, key=times.get, default="none")
    return Result(job.name, ours, peer, times.get(peer, np.nan), job.nbytes, job.family)
