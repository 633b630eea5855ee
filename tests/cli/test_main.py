import subprocess
import sys


def test_main_imports_no_heavy_library():
    code = (
        "import sys, foretrace.cli.main; print({'numpy', 'polars', 'torch', 'fastapi', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
