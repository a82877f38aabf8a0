"""Differentiated arguments whose classes have a say: subclasses of ndarray, and dataclasses."""

import copy
import dataclasses
from typing import Any

import numpy as np

from arraygrad._array import conditions
from arraygrad._array.array import Array
from arraygrad._array.operands import array_operand
from arraygrad._array.raws import as_raw
from arraygrad._core.value import is_tracked
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow import twins
from arraygrad._follow.running import call_followed
from arraygrad._transforms import trees


def _with_class(array: Any, original: Any) -> Any:
    if (
        not isinstance(original, np.ndarray)
        or type(original) is np.ndarray
        or not twins.IS_SUPPORTED
    ):
        return array
    return np.ndarray.__array_wrap__(original, as_raw(array))


def _require_same(instance: Any, name: str, derived: Any) -> None:
    def error() -> Exception:
        kind = type(instance).__name__
        return NotDifferentiableError(
            f"{kind}.{name} is not what __post_init__ makes of the fields, so it is unclear what "
            f"its derivative belongs to. Make a new {kind} after changing a field, as "
            "dataclasses.replace does, or pass a dict."
        )

    stored, structure = trees.flatten(getattr(instance, name))
    leaves, found = trees.flatten(derived)
    if found != structure or any(np.shape(a) != np.shape(b) for a, b in zip(leaves, stored)):
        raise error()
    for a, b in zip(leaves, stored):
        tolerance = 100 * float(np.finfo(b.dtype).eps)
        is_close = np.isclose(
            a, b, rtol=tolerance, atol=tolerance * np.max(abs(b), initial=0), equal_nan=True
        )
        conditions.require(array_operand(is_close), error)


def _derive_again(instance: Any) -> None:
    """Let what ``__post_init__`` computed from the fields pass its derivative on to them."""
    given = [field.name for field in dataclasses.fields(instance) if field.init]
    derived = [name for name in trees.attribute_names(instance) if name not in given]
    if not derived:
        return
    if len(given) + sum(not f.init for f in dataclasses.fields(instance)) < sum(
        f._field_type.name != "_FIELD_CLASSVAR" for f in instance.__dataclass_fields__.values()
    ):
        raise NotDifferentiableError(
            f"{type(instance).__name__}.__post_init__ derives attributes with an InitVar, so it "
            "cannot be run again for their derivatives. Make the instance inside the function."
        )
    twin = copy.copy(instance)
    call_followed(twin.__post_init__)
    for name in derived:
        value = getattr(twin, name)
        leaves = map(array_operand, trees.flatten(value)[0])
        if value is not getattr(instance, name) and any(map(is_tracked, leaves)):
            _require_same(instance, name, value)
            object.__setattr__(instance, name, value)


def _visit(tree: Any) -> None:
    if dataclasses.is_dataclass(tree):
        for name in trees.attribute_names(tree):
            _visit(getattr(tree, name))
        if hasattr(tree, "__post_init__"):
            _derive_again(tree)
    elif isinstance(tree, tuple | list | dict):
        for part in tree.values() if isinstance(tree, dict) else tree:
            if type(part) is not Array:
                _visit(part)


def with_own_classes(tree: Any, original: Any) -> Any:
    """`tree`, which has an Array for each leaf of `original`, as the function expects it."""
    originals, structure = trees.flatten(original)
    if any(isinstance(leaf, np.ndarray) and type(leaf) is not np.ndarray for leaf in originals):
        tree = structure.unflatten(map(_with_class, trees.flatten(tree)[0], originals))
    _visit(tree)
    return tree
