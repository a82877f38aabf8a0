"""Writes what users can store, into a folder named after the release that is imported.

Run ``python -m tests.stored.write`` once for each release, with this folder in a checkout of it,
and never change what it wrote. Release 0.1.0 is commit 3030bd6.

A file holds ``{name: (pickle, expected)}``. What is expected consists of NumPy arrays and builtins.
"""

import functools
import gzip
import inspect
import os
import pickle
import sys
from pathlib import Path

os.environ.update(JAX_ENABLE_X64="1", JAX_PLATFORMS="cpu")

import array_api_strict
import dask
import dask.array
import jax.numpy
import numpy as np

import arraygrad as ag
from arraygrad._core.value import PRIMITIVES
from tests.stored import models
from tests.stored.uses import X, draws, public_names

xp = ag.namespace(np)
LIBRARIES = {"numpy": np, "jax.numpy": jax.numpy, "array_api_strict": array_api_strict}
MATRIX = np.array([[4.0, 1, 0, 1], [1, 5, 2, 0], [0, 2, 6, 1], [1, 0, 1, 7]])


def on_host(x):
    return np.array(x.detach().to_device("cpu"))


def arrays():
    for name, library in LIBRARIES.items():
        ns = ag.namespace(library)
        matrix = ns.asarray(MATRIX)
        kinds = {
            "matrix": matrix,
            "scalar": ns.sum(matrix),
            "empty": ns.zeros((0, 3)),
            "slice": matrix[1:, ::-2],
            "transpose": matrix[:2, :].T,
            "broadcast": ns.broadcast_to(matrix[0, :], (2, 4)),
            "leaf": ns.asarray(MATRIX, requires_grad=True),
            **{t: ns.astype(matrix, getattr(ns, t)) for t in ("bool", "int32", "complex64")},
        }
        for kind, x in kinds.items():
            yield f"{name} {kind}", x, (on_host(x), x.device.name, x.requires_grad)


def places():
    for name, library in {**LIBRARIES, "dask.array": dask.array}.items():
        ns = ag.namespace(library)
        device = ns.zeros(1).device
        yield name, (ns, device, ns.zeros, ns.__array_namespace_info__()), device.name


def generators():
    for name, library in {**LIBRARIES, "dask.array": dask.array}.items():
        rng = ag.namespace(library).random.default_rng(7)
        draws(rng)
        stored = pickle.loads(pickle.dumps(rng))
        yield name, stored, draws(rng)


def public():
    for name, thing in public_names().items():
        if callable(thing):
            yield name, thing, None


def results():
    matrix = xp.asarray(MATRIX)
    functions = [getattr(xp.linalg, name) for name in ("eig", "eigh", "qr", "slogdet", "svd")]
    for function in *functions, xp.unique_all, xp.unique_counts, xp.unique_inverse:
        result = function(matrix)
        yield function.__name__, result, {k: on_host(v) for k, v in result._asdict().items()}


def errors():
    for name, thing in public_names().items():
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield name, thing("a message"), None


def transformed():
    loss, root = models.loss, ag.implicit(models.residual, models.solver, tol=1e-6)
    functions = {
        "jit": ag.jit(loss, strict=True),
        "jit of a public function": ag.jit(xp.tanh),
        "jit as a decorator": models.compiled,
        "vmap": ag.vmap(loss, in_axes=1, out_axes=0),
        "grad": ag.grad(loss),
        "grad with options": ag.grad(models.with_aux, argnums=(0,), has_aux=True),
        "value_and_grad": ag.value_and_grad(loss),
        "jacobian": ag.jacobian(xp.sin, mode="forward"),
        "hessian": ag.hessian(loss),
        "hvp": functools.partial(ag.hvp, loss, X),
        "checkpoint": ag.grad(ag.checkpoint(loss, min_bytes=8)),
        "custom_jvp": ag.grad(models.with_forward_rule),
        "custom_vjp": ag.grad(models.with_reverse_rule),
        "implicit": ag.jacobian(root),
        "nested": ag.jit(ag.vmap(ag.grad(loss))),
        "bound to a namespace": xp.ones_like,
        "bound to an Array": xp.asarray(X.T).dot,
    }
    for name, function in functions.items():
        stored = pickle.loads(pickle.dumps(function))
        leaves = jax.tree.leaves(function(X))
        yield name, stored, [np.array(leaf) for leaf in leaves]


def _lazy_arrays():
    ns = ag.namespace(dask.array)
    x = ns.asarray(dask.array.from_array(MATRIX, chunks=2))
    row, positions = x[0], ns.asarray([3, 0, 3])
    written = ns.copy(row)
    written[positions] = ns.asarray([1.0, 2.0, 3.0])
    return {
        "elementwise": ns.special.erf(x / 8) * 2,
        "compiled": ag.jit(lambda x: ns.sin(x) * 2 + 1, strict=True)(x),
        "gradient": ag.grad(lambda row: ns.log(ns.sum(row[positions] ** 2)))(row),
        "product": x[:2] @ x[:, :2] + x[:2, :2] @ x[:2, :2],
        "written": written,
        "masked": ns.max(row[row > 0]),
        "masked gradient": ag.grad(lambda row: ns.sum(row[row > 0] ** 2))(row),
        "of unknown length": ns.ones_like(row[row > 0]),
        "factorised": ns.linalg.eigh(x[:2, :2]).eigenvalues[None, :].reshape(2, 1, 1),
        "solved": ns.linalg.solve(x, row),
    }


def lazy():
    for name, x in _lazy_arrays().items():
        yield name, x, (on_host(x), dask.__version__)


def _calls_into_arraygrad(compute):
    """The calls that Dask makes while it computes: ``(function, arguments, result)``."""
    calls, running = [], []

    def watch(frame, event, result):
        ours = frame.f_globals["__name__"].startswith("arraygrad.")
        if event == "call" and ours and not running:
            names, rest, _, values = inspect.getargvalues(frame)
            arguments = [values[name] for name in names] + list(values.get(rest, ()))
            name = frame.f_code.co_name
            function = arguments.pop(0) if name == "__call__" else frame.f_globals.get(name)
            running[:] = frame, function, arguments
        elif event == "return" and running and running[0] is frame:
            if running[1] is not None:  # Hashing and comparing are no tasks.
                calls.append((*running[1:], result))
            running.clear()

    sys.setprofile(watch)
    compute(scheduler="synchronous")
    sys.setprofile(None)
    return calls


def tasks():
    """The parts of the lazy arrays that are arraygrad's own, which any version of Dask can load."""
    for name, x in _lazy_arrays().items():
        seen = set()
        for function, arguments, result in _calls_into_arraygrad(ag.unwrap(x).compute):
            if (recipe := pickle.dumps(function)) not in seen:
                seen.add(recipe)
                yield f"{name} {len(seen)}", (function, arguments), result


def primitives():
    """Those that the tasks of a lazy array can name."""
    for name, primitive in PRIMITIVES.items():
        kind = type(primitive).__module__
        is_task = kind.startswith(("arraygrad._ops", "arraygrad._core"))
        if is_task and name not in ("transfer", "shard") and not name.startswith("random_"):
            yield name, primitive, None


if __name__ == "__main__":
    folder = Path(__file__).with_name(ag.__version__)
    folder.mkdir()
    groups = arrays, places, generators, public, results, errors, transformed, lazy, tasks
    for group in *groups, primitives:
        entries = {name: (pickle.dumps(thing), expected) for name, thing, expected in group()}
        content = gzip.compress(pickle.dumps(entries), mtime=0)
        (folder / f"{group.__name__}.pickle.gz").write_bytes(content)
