"""``python -m conformance BACKEND [--tracked] [options and tests for pytest]``"""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from arraygrad._devices.registry import namespace_modules

PROJECT = Path(__file__).resolve().parent.parent
#: The module of each back end.
BACKENDS = {name.removeprefix("array_api_"): module for name, module in namespace_modules().items()}
_HOW_TO_GET_THE_SUITE = """The official suite is on no package registry. Get it and name its folder:

    git clone https://github.com/data-apis/array-api-tests
    git -C array-api-tests checkout 55fcc601
    git -C array-api-tests submodule update --init
    export ARRAY_API_TESTS=$PWD/array-api-tests
"""


def find_suite() -> Path:
    folder = os.environ.get("ARRAY_API_TESTS")
    if not folder:
        sys.exit(f"ARRAY_API_TESTS is not set. {_HOW_TO_GET_THE_SUITE}")
    suite = Path(folder).expanduser().resolve()
    for part in "array_api_tests", "array-api/spec":
        if not (suite / part).is_dir():
            sys.exit(f"ARRAY_API_TESTS is {suite}, which has no {part}. {_HOW_TO_GET_THE_SUITE}")
    return suite


def backend_name(name: str) -> str:
    """A back end goes by its short name or by that of its module."""
    return next((short for short, module in BACKENDS.items() if name == module), name)


def main() -> int:
    parser = argparse.ArgumentParser("conformance", description=__doc__, allow_abbrev=False)
    parser.add_argument("backend", type=backend_name, choices=BACKENDS)
    parser.add_argument("--tracked", action="store_true", help="track every floating array")
    parser.add_argument("--max-examples", type=int, default=100)
    parser.add_argument("--random", action="store_true", help="draw new examples on each run")
    options, for_pytest = parser.parse_known_args()
    suite, module = find_suite(), BACKENDS[options.backend]
    if importlib.util.find_spec(library := module.partition(".")[0]) is None:
        sys.exit(f"{library} is not installed. Run {sys.executable} -m pip install {library}")

    make = "conformance.tracked.tracked_namespace" if options.tracked else "arraygrad.namespace"
    script = f"import {make.rpartition('.')[0]}, {module}; xp = {make}({module})"
    environment = {
        "JAX_ENABLE_X64": "1",
        **os.environ,
        "ARRAY_API_TESTS_MODULE": f"exec('{script}')",
        "ARRAY_API_TESTS_VERSION": "2025.12",
        "PYTHONPATH": os.pathsep.join([str(PROJECT), *filter(None, [os.getenv("PYTHONPATH")])]),
    }
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-deadline"]
    command += [f"--max-examples={options.max_examples}", "--disable-warnings"]
    if not options.random:
        command.append("--derandomize")
    expected = PROJECT / "conformance" / "expected_failures" / f"{options.backend}.txt"
    if expected.exists():
        command.append(f"--xfails-file={expected}")
    if not any(argument.startswith("array_api_tests") for argument in for_pytest):
        command.append("array_api_tests")
    return subprocess.run([*command, *for_pytest], cwd=suite, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
