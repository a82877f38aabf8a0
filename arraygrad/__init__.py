"""Automatic differentiation for NumPy, CuPy, JAX and any array API namespace."""

from arraygrad import _old_names
from arraygrad._array.array import Array, unwrap
from arraygrad._core.threads import get_num_threads, set_num_threads
from arraygrad._devices.checks import DeviceError, device_checks
from arraygrad._devices.registry import device
from arraygrad._errors import (
    EscapedValueError,
    GradientLostError,
    JitFallbackError,
    JitFallbackWarning,
    NotDifferentiableError,
)
from arraygrad._namespace import namespace
from arraygrad._transforms.bridges.layers import to_jax, to_torch
from arraygrad._transforms.check import check_grads
from arraygrad._transforms.custom.functions import custom_jvp, custom_vjp
from arraygrad._transforms.custom.implicit import implicit
from arraygrad._transforms.derivatives import grad, hvp, jvp, linearize, value_and_grad, vjp
from arraygrad._transforms.explain import explain
from arraygrad._transforms.following import as_is, follow
from arraygrad._transforms.imperative import gradients, no_grad, stop_gradient
from arraygrad._transforms.inspection import detect_nans, memory_profile
from arraygrad._transforms.jacobians import hessian, jacobian
from arraygrad._transforms.jit.call import jit
from arraygrad._transforms.loops.checkpoint import checkpoint
from arraygrad._transforms.loops.checkpointing import set_loop_memory
from arraygrad._transforms.loops.scan import scan
from arraygrad._transforms.parameters import tree_leaves, tree_map, tree_ravel
from arraygrad._transforms.vmap import vmap

_old_names.register_stand_ins()

__version__ = "0.2.0"

__all__ = [
    "Array",
    "DeviceError",
    "EscapedValueError",
    "GradientLostError",
    "JitFallbackError",
    "JitFallbackWarning",
    "NotDifferentiableError",
    "as_is",
    "check_grads",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "detect_nans",
    "device",
    "device_checks",
    "explain",
    "follow",
    "get_num_threads",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "implicit",
    "jacobian",
    "jit",
    "jvp",
    "linearize",
    "memory_profile",
    "namespace",
    "no_grad",
    "scan",
    "set_loop_memory",
    "set_num_threads",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "tree_leaves",
    "tree_map",
    "tree_ravel",
    "unwrap",
    "value_and_grad",
    "vjp",
    "vmap",
]
