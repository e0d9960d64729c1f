import subprocess
import sys
from annotationlib import Format, get_annotations
from pathlib import Path

import prrl


def test_import_loads_no_large_library():
    script = "import sys, prrl; print(*{'numpy', 'pyarrow', 'ray', 'torch'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"\n"


def test_mypy_resolves_functions_and_results(tmp_path):
    # Only these files are analysed, since following every import into torch takes minutes.
    root = Path(prrl.__file__).parent
    files = [root / "__init__.pyi", root / "api" / "clean.py", root / "api" / "clean_run.py"]
    (script := tmp_path / "script.py").write_text(
        "import prrl\nreveal_type(prrl.clean('a.csv').notes)\nprrl.clean('a.csv', workers='2')\nprrl.absent\n"
    )
    options = ["--config-file=", "--follow-imports=skip", "--ignore-missing-imports", "--cache-dir=/dev/null"]
    command = [sys.executable, "-m", "mypy", *options, script, *files]
    lines = subprocess.run(command, capture_output=True, text=True, cwd=root.parent).stdout.splitlines()
    revealed, wrong_type, absent = (line for line in lines if "script.py" in line)
    assert "list[" in revealed and '"workers"' in wrong_type and 'no attribute "absent"' in absent


def test_every_name_resolves_and_every_result_type_is_exported():
    exports = {name: getattr(prrl, name) for name in prrl.__all__}
    functions = [value for name, value in exports.items() if name.islower()]
    assert {get_annotations(f, format=Format.STRING)["return"] for f in functions} <= exports.keys()
