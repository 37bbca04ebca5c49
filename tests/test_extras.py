import pytest
from helpers import run_python


def test_importing_loads_no_optional_library():
    code = "import sys, pixlane; print({'torch', 'onnx', 'dask', 'numba', 'PIL', 'tqdm'} & set(sys.modules))"
    assert run_python(code) == "set()"


@pytest.mark.parametrize("extra", ["torch", "onnx", "dask"])
def test_a_missing_library_names_its_extra(extra):
    code = f"""
        import sys
        sys.modules[{extra!r}] = None
        try:
            import pixlane.{extra}
        except ImportError as error:
            print(error)
    """
    assert f"pixlane[{extra}]" in run_python(code)
