import subprocess
import sys

MODULES = {
    "constant": "STEP = 1",
    "callee": "from dask_ecoc.constant import STEP\n@kernel\ndef inner(x):\n    return x + STEP",
    "caller": "from dask_ecoc.callee import inner\n@kernel\ndef outer(x):\n    return 2 * inner(x)",
}
SCRIPT = "from dask_ecoc.caller import outer; print(outer(10), len(outer.stats.cache_hits))"


def test_an_edit_to_a_kernel_or_its_constants_reaches_its_cached_callers(package_copy):
    for name, source in MODULES.items():
        (package_copy / f"{name}.py").write_text(f"from dask_ecoc.kernels.compiling import kernel\n{source}\n")

    def result_and_cache_hits():
        output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=package_copy.parent)
        return tuple(map(int, output.split()))

    def edit(name, old, new):
        path = package_copy / name
        path.write_text(path.read_text().replace(old, new))

    assert result_and_cache_hits() == (22, 0)
    edit("cli/train.py", "Train a model", "Train one model")
    assert result_and_cache_hits() == (22, 1)
    edit("callee.py", "x + STEP", "x - STEP")
    assert result_and_cache_hits() == (18, 0)
    edit("constant.py", "1", "5")
    assert result_and_cache_hits() == (10, 0)
