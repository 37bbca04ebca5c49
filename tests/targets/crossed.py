"""Lets an emulated Arm Python have its kernels compiled by the host's, which is about ten times as quick.

As a pytest plugin, it starts HOST_PYTHON on this file and sends it the name of each variant. The same source is
compiled for the same target, and the emulated Python links and runs the result.
"""

import importlib
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import llvmlite.binding as llvm


def send(stream, message):
    pickle.dump(message, stream)
    stream.flush()


def pytest_configure(config):
    from pixlane.simd.language import VARIANTS
    from pixlane.simd.target import TARGET

    settings = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    settings["PYTHONPATH"] = os.path.dirname(sys.modules["pixlane"].__path__[0])
    command = [os.environ["HOST_PYTHON"], __file__, TARGET.triple, TARGET.cpu, TARGET.features]
    host = subprocess.Popen(command, env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    config.add_cleanup(host.communicate)

    def object_code(body, symbol):
        (variant,) = (variant for variant in VARIANTS if variant.body is body)
        send(host.stdin, (variant.module, variant.name, symbol))
        return pickle.load(host.stdout)

    sys.modules["pixlane.simd.backend"] = SimpleNamespace(object_code=object_code)


def serve(triple, cpu, features):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # pixlane reads its target as it is imported. Numba must go on seeing the host.
    host = llvm.get_process_triple, llvm.get_host_cpu_name, llvm.get_host_cpu_features
    foreign = (lambda: triple), (lambda: cpu), (lambda: SimpleNamespace(flatten=lambda: features))
    llvm.get_process_triple, llvm.get_host_cpu_name, llvm.get_host_cpu_features = foreign
    from pixlane.simd.kinds import KINDS

    llvm.get_process_triple, llvm.get_host_cpu_name, llvm.get_host_cpu_features = host
    from pixlane.simd.backend import object_code

    while sys.stdin.buffer.peek(1):
        module, name, symbol = pickle.load(sys.stdin.buffer)
        variant = eval(name, vars(importlib.import_module(module)) | KINDS)
        send(sys.stdout.buffer, object_code(variant.body, symbol))


if __name__ == "__main__":
    serve(*sys.argv[1:])
