"""The instruction set that kernels are compiled for: Numba's target, read without importing Numba."""

import os
from dataclasses import dataclass

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    isa: str
    vector_bytes: int
    window_bytes: int  # how much of a row one table lookup can choose from
    byte_run: int = 2  # how many products of bytes one instruction adds to a lane, where that pays

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_neon(self) -> bool:
        return self.isa == "neon"

    @property
    def has_fma(self) -> bool:
        return self.is_neon or self.has("fma")

    @property
    def windows(self) -> int:
        """How many windows feed one vector in a table lookup."""
        return max(1, self.vector_bytes // self.window_bytes)


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every operating system
        return ""


def detect() -> Target:
    """The host CPU, or the one that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES describe."""
    triple = llvm.get_process_triple()
    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if cpu.lower() == "generic" else _host_features())
    listed = set(features.split(","))
    avx2 = {"+avx2", "+fma", "+f16c"} <= listed
    avx512 = avx2 and {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"} <= listed
    if triple.startswith(("aarch64", "arm64")):  # Neon is mandatory there, and often not listed
        return Target(triple, cpu, features, "neon", 16, 32)
    if avx512 and "+avx512vbmi" in listed:
        return Target(triple, cpu, features, "avx512vbmi", 64, 64, 4 if "+avx512vnni" in listed else 2)
    if avx512:
        return Target(triple, cpu, features, "avx512", 64, 16)
    if avx2:
        return Target(triple, cpu, features, "avx2", 32, 16)
    return Target(triple, cpu, features, "portable", 16, 16)


TARGET = detect()
VECTOR = TARGET.vector_bytes
# On Zen 3, memory is up to 1.4x as quick in four distant streams as in one, however that is prefetched.
LIKES_STREAMS = TARGET.isa == "avx2"
CACHE_WAY = 4 << 10  # addresses that lie a multiple of this apart share one set of the L1 cache
REGISTER_BYTES = VECTOR * (32 if TARGET.is_neon or VECTOR == 64 else 16)
