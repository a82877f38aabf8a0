"""`to_torch` and `to_jax`."""

from typing import Any

from arraygrad._devices.base import Device
from arraygrad._devices.registry import backend_named
from arraygrad._transforms.boundary import Function, Wrapping
from arraygrad._transforms.bridges.hosting import Beside


def _to_torch(f: Function, args: Any, kwargs: Any, site: Beside) -> Any:
    backend_named("torch")  # It says how to install what is missing.
    from arraygrad._transforms.bridges.for_torch import call_at

    return call_at(site, f, args, kwargs, layer=True)


def to_torch(f: Function, *, device: Device | str | None = None) -> Function:
    """`f`, which is written for NumPy or CuPy, as a differentiable function of PyTorch's tensors.

    `f` gets tensors on the CPU as NumPy's arrays, and those on a GPU as CuPy's, in the same memory.
    With ``device="cpu"`` it gets NumPy's in any case. Float32 arguments give float32 results.

    >>> import torch  # doctest: +SKIP
    >>> w = torch.zeros(2, requires_grad=True)  # doctest: +SKIP
    >>> ag.to_torch(lambda x: np.sum(np.sin(x)))(w).backward()  # doctest: +SKIP
    >>> w.grad  # doctest: +SKIP
    tensor([1., 1.])
    """
    return Wrapping(_to_torch, f, Beside(device))


def _to_jax(f: Function, args: Any, kwargs: Any, site: Beside, like: Any) -> Any:
    backend_named("jax")
    from arraygrad._transforms.bridges.for_jax import call_at

    return call_at(site, f, args, kwargs, like)


def to_jax(f: Function, *, device: Device | str | None = None, like: Any = None) -> Function:
    """`f`, which is written for NumPy or CuPy, as a function of JAX's arrays, under its transforms.

    Parameters
    ----------
    device : where `f` runs, as for `to_torch`.
    like : a result of `f`, or ``jax.ShapeDtypeStruct`` in the places of its arrays. ``jax.jit``
        needs their shapes in advance. Without it `f` is traced, or else tried on made-up arguments.

    >>> import jax
    >>> jax.jit(jax.grad(ag.to_jax(lambda x: np.sum(np.sin(x)))))(jax.numpy.zeros(2)).tolist()
    [1.0, 1.0]
    """
    return Wrapping(_to_jax, f, Beside(device), like)
