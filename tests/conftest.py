import zlib

import numpy as np
import pytest

import pixlane as px


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each test has its own inputs and they never change."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def threads(monkeypatch):
    """`set_num_threads`, undone afterwards."""
    monkeypatch.setattr("pixlane.runtime.threads.LEAST_STREAK", 0)  # so that brief calls are shared too
    before = px.get_num_threads()
    yield px.set_num_threads
    px.set_num_threads(before)
