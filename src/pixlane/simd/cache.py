"""The disk cache of machine code: one checksummed file for each variant, and no index.

Anything that goes wrong here is a miss, never an error.
"""

import contextlib
import hashlib
import importlib.util
import os
import stat
import sys
from pathlib import Path

import llvmlite

from .target import TARGET

_CHECKSUM_BYTES = 32


def _numba_version() -> bytes:
    """The contents of Numba's version file. Importing Numba would double a warm start."""
    spec = importlib.util.find_spec("numba")
    assert spec and spec.origin, "pixlane needs numba"
    return Path(spec.origin).with_name("_version.py").read_bytes()


def _fingerprint() -> bytes:
    """All that machine code depends on, besides the variant's name."""
    digest = hashlib.sha256(_numba_version())
    digest.update(repr((TARGET, llvmlite.__version__, sys.version)).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


# Taken at import, so that code compiled from these sources is never filed under edited ones.
try:
    _FINGERPRINT: bytes | None = _fingerprint()
except OSError:  # a zipped or frozen install
    _FINGERPRINT = None


def key_of(name: str) -> str:
    return hashlib.sha256((_FINGERPRINT or b"") + name.encode()).hexdigest()[:32]


def _is_private(status: os.stat_result) -> bool:
    """Nobody but this user and root can change it. Windows has access lists instead of these bits."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def folder() -> Path | None:
    """The cache folder, created if need be, or None if there is no safe one."""
    try:
        chosen = os.environ.get("PIXLANE_CACHE_DIR")
        path = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pixlane"))
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path if _FINGERPRINT and _is_private(path.stat()) else None
    except (OSError, RuntimeError):  # RuntimeError: there is no home directory
        return None


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    if not (path := folder()):
        return None
    with contextlib.suppress(OSError), open(path / key, "rb") as file:
        # The open file is checked as well: the folder could have been swapped through its parent.
        if _is_private(os.fstat(file.fileno())):
            checksum, code = file.read(_CHECKSUM_BYTES), file.read()
            return code if checksum == _checksum(key, code) else None
    return None


def write(key: str, code: bytes) -> None:
    if not (path := folder()):
        return
    partial = path / f"{key}.{os.urandom(8).hex()}"
    with contextlib.suppress(OSError):
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
                file.write(_checksum(key, code) + code)
            partial.replace(path / key)
        finally:
            partial.unlink(missing_ok=True)
