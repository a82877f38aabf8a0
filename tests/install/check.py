"""A wheel, an sdist and a git URL each work with only the core dependencies.

With SciPy added, the wheel runs the README's example.

``make install-check`` runs this. It works in a temporary directory, and needs a package index.
"""

import os
import re
import subprocess
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

VERIFY = """
import importlib.util, pathlib, sys
import numpy, arraygrad

package = pathlib.Path(arraygrad.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").is_file()
assert not any(map(importlib.util.find_spec, ["scipy", "jax", "torch", "dask", "tests"]))

xp = arraygrad.namespace(numpy)
x = numpy.linspace(0, 1, 300_000)
compiled = arraygrad.jit(arraygrad.value_and_grad(lambda x: xp.sum(xp.sin(x))), strict=True)
value, gradient = compiled(x)
assert numpy.isclose(value, numpy.sin(x).sum()) and numpy.allclose(gradient, numpy.cos(x))
"""


def run(*command, cwd):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=inherited, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def git_url(work):
    """A repository of the working tree as it is now, committed or not."""
    repository = work / "repository.git"
    run("git", "init", "--bare", repository, cwd=work)
    git = "git", f"--git-dir={repository}", f"--work-tree={ROOT}"
    run(*git, "add", "--all", cwd=ROOT)
    author = "-c", "user.name=check", "-c", "user.email=check@example.invalid"
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Check", cwd=ROOT)
    return f"git+{repository.as_uri()}"


def main(work):
    start = time.monotonic()
    example = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    (work / "example.py").write_text(example)
    (work / "verify.py").write_text(VERIFY)
    venv.create(work / "tools", with_pip=True, symlinks=True)
    venv.create(work / "user", symlinks=True)
    tools, user = work / "tools/bin/python", work / "user/bin/python"
    run(tools, "-m", "pip", "install", "--no-compile", "build", cwd=work)
    run(tools, "-m", "build", "--outdir", work / "dist", ROOT, cwd=work)
    sources = {
        "wheel": next(work.glob("dist/*.whl")),
        "sdist": next(work.glob("dist/*.tar.gz")),
        "git URL": git_url(work),
    }
    pip = tools, "-m", "pip", "--python", user
    for kind, source in sources.items():
        run(*pip, "install", "--no-compile", source, cwd=work)
        run(user, "-I", "-W", "error", "verify.py", cwd=work)
        if kind == "wheel":
            report = run(user, "-I", "-m", "arraygrad", cwd=work)
            if "broken" in report or "works" not in report:
                raise SystemExit(report)
        run(*pip, "uninstall", "--yes", "arraygrad", cwd=work)
        print(f"The {kind} works ({time.monotonic() - start:.0f} s so far).")
    run(*pip, "install", "--no-compile", f"{sources['wheel']}[scipy]", cwd=work)
    run(user, "-I", "-W", "error", "example.py", cwd=work)
    print("The README's example runs.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory).resolve())
