"""Threads, fork, spawn, Ctrl-C and exit. Each runs in an interpreter of its own, where a hang is a time-out."""

import signal
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import noise, output_of, run_python, start_python

import pixlane as px

SETUP = """
    import os, sys, threading, time, numpy as np, pixlane as px
    image = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    px.set_num_threads(4)
    want = px.resize(image, (500, 500))

    def keep_calling():
        while True:
            px.min_max(px.resize(image, (500, 500)))

    def in_a_fork(check):
        if not (child := os.fork()):
            os._exit(0 if check() else 1)
        assert os.waitpid(child, 0)[1] == 0
"""


def program(code):
    return textwrap.dedent(SETUP) + textwrap.dedent(code)


def test_sixteen_threads_at_once(rng, threads):
    threads(4)
    images, pre = (
        [noise(rng, (300 + 9 * n, 500, 3), "uint8") for n in range(16)],
        px.Preprocess((200, 200), fit="letterbox"),
    )

    def work(image):
        values = pre([image, image[::2]])
        pooled = px.roi_align(values, [[1, 9, 9, 150, 99]] * 90, (7, 7), layout="NCHW")
        results = px.quantize_dynamic(values)[0], pooled, px.min_max(image, (0, 1)), px.pad(image, 9, mode="wrap")
        return [np.array(result).tobytes() for result in results]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, images * 20)) == list(map(work, images)) * 20


def test_fork_during_calls():
    code = """
        for _ in range(3):
            threading.Thread(target=keep_calling, daemon=True).start()
        for _ in range(30):
            in_a_fork(lambda: np.array_equal(px.resize(image, (500, 500)), want) and px.min_max(image) == (0, 255))
        print("done")
    """
    assert run_python(program(code)) == "done"


def test_fork_during_a_compile(tmp_path):
    code = """
        os.environ["PIXLANE_CACHE_DIR"] = os.environ["EMPTY"]
        dtypes = ["float32", "float16", "int16", "uint16", "float64"]
        compilers = [threading.Thread(target=px.resize, args=(image.astype(dtype), (50, 50))) for dtype in dtypes]
        for compiler in compilers:
            compiler.start()
            time.sleep(0.05)
            in_a_fork(lambda: px.min_max(np.int32([3, 1])) == (1, 3))
            os.environ["PIXLANE_CACHE_DIR"] += "/again"
        print("done")
    """
    assert run_python(program(code), EMPTY=tmp_path) == "done"


def test_fork_while_numba_is_being_imported(tmp_path):
    code = """
        import os, sys, threading, time, numpy as np, pixlane as px
        os.environ["PIXLANE_CACHE_DIR"] = os.environ["EMPTY"]
        threading.Thread(target=px.min_max, args=(np.int16([1, 2]),)).start()
        while not {"numba", "logging"} <= set(sys.modules):
            time.sleep(0.001)
        if not os.fork():
            os._exit(0)
        print("done")
    """
    assert run_python(code, EMPTY=tmp_path) == "done"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_default_to_one_thread_and_give_the_same_bytes(method):
    code = f"""
        import multiprocessing, numpy as np, pixlane as px
        image, pre = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8), px.Preprocess((400, 400))
        want = pre(image)
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            assert all(np.array_equal(got, want) for got in pool.map(pre, [image] * 4))
            print(px.get_num_threads(), pool.apply(px.get_num_threads))
    """
    assert run_python(code, OMP_NUM_THREADS=3, PIXLANE_NUM_THREADS="") == "3 1"


def test_ctrl_c_interrupts_and_leaves_the_pool_working():
    code = """
        try:
            print("ready", flush=True)
            keep_calling()
        except KeyboardInterrupt:
            print(np.array_equal(px.resize(image, (500, 500)), want))
    """
    process = start_python("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + program(code))
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "True"


def test_exit_while_workers_spin_and_daemons_call():
    code = """
        threading.Thread(target=keep_calling, daemon=True).start()
        __import__("atexit").register(lambda: print(np.array_equal(px.resize(image, (500, 500)), want)))
        time.sleep(0.02)
    """
    assert {run_python(program(code)) for _ in range(8)} == {"True"}


def test_idle_workers_burn_no_cpu():
    code = """
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(0.5)
        print(time.process_time() - before)
    """
    assert float(run_python(program(code), OPENBLAS_NUM_THREADS=1)) < 0.02


def test_the_gil_is_released():
    code = """
        sys.setswitchinterval(1000)  # so the other thread runs only if this one lets go
        big, go, seen = np.zeros((3000, 3000), np.float32), threading.Event(), []
        out = px.resize(big, (999, 999))
        threading.Thread(target=lambda: (go.wait(), seen.append(True))).start()
        go.set()
        for _ in range(2000):
            if not seen:
                px.resize(big, (999, 999), out=out)
        print(seen)
    """
    assert run_python(program(code)) == "[True]"


def test_numba_is_left_as_it_was(tmp_path):
    code = """
        import os, numba, numpy as np
        def settings():
            return dict(os.environ), {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()}
        before = settings()
        import pixlane as px
        assert px.min_max(np.arange(5)) == (0, 4) and settings() == before
        print(numba.njit(lambda x: sum([v // 2 for v in x]))(np.arange(-3, 3)), px.min_max(np.arange(3.0))[1])
    """
    assert run_python(code, PIXLANE_CACHE_DIR=tmp_path) == "-3 2.0"
