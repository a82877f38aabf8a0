"""Nested tuples, lists, dicts, namedtuples and dataclasses, taken apart and put together."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from types import MemberDescriptorType
from typing import Any, TypeAlias

from arraygrad._core.forking import no_fork

#: An ``optree.PyTreeSpec``, whose own annotations take every tree for a homogeneous one.
Structure: TypeAlias = Any

_NAMESPACE = "arraygrad"
_registered: set[type] = set()


def attribute_names(instance: Any) -> tuple[str, ...]:
    """The fields or slots that are set, and then the other attributes of the instance itself."""
    if dataclasses.is_dataclass(instance):
        declared = [field.name for field in dataclasses.fields(instance)]
    else:
        members = (item for kind in type(instance).__mro__ for item in vars(kind).items())
        declared = [n for n, m in members if type(m) is MemberDescriptorType and n != "__dict__"]
    fields = [name for name in declared if hasattr(instance, name)]
    # A cached property is left out: computed again, it passes its derivative on to them.
    added = [
        name
        for name in getattr(instance, "__dict__", ())
        if name not in fields
        and not isinstance(getattr(type(instance), name, None), functools.cached_property)
    ]
    return (*fields, *added)


def _split_dataclass(instance: Any) -> tuple[list[Any], tuple[str, ...]]:
    names = attribute_names(instance)
    return [getattr(instance, name) for name in names], names


def _join_dataclass(kind: type, names: tuple[str, ...], values: Iterable[Any]) -> Any:
    instance: Any = object.__new__(kind)  # Its validation was not written for gradients.
    for name, value in zip(names, values):
        object.__setattr__(instance, name, value)
    return instance


def _register(kind: Any) -> None:
    import optree

    with no_fork:
        if kind not in _registered:
            join: Any = functools.partial(_join_dataclass, kind)
            optree.register_pytree_node(kind, _split_dataclass, join, namespace=_NAMESPACE)
            _registered.add(kind)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    import optree  # On first use, which keeps importing arraygrad quick.

    while True:
        try:
            leaves, structure = optree.tree_flatten(tree, namespace=_NAMESPACE)
        except RecursionError:
            raise ValueError(
                "a nested argument or result contains itself, or is nested too deeply. Pass "
                "tuples, lists, dicts and dataclasses without cycles."
            ) from None
        new = [kind for kind in set(map(type, leaves)) if hasattr(kind, "__dataclass_fields__")]
        if not new:
            return leaves, structure
        for kind in new:
            _register(kind)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten(map(function, leaves))


def leaves_like(tree: Any, structure: Structure, role: str) -> list[Any]:
    """The leaves of `tree`, which must be nested as `structure` says."""
    flatten(tree)
    try:
        return list(structure.flatten_up_to(tree))
    except ValueError:
        raise ValueError(
            f"the {role} must be nested like {structure}, but are {flatten(tree)[1]}"
        ) from None


def spread(prefix: Any, tree: Any, role: str) -> list[Any]:
    """For each leaf of `tree`, the leaf of `prefix` that covers it. None counts as a leaf."""
    import optree

    flatten((prefix, tree))
    settings, structure = optree.tree_flatten(prefix, none_is_leaf=True, namespace=_NAMESPACE)
    try:
        parts = structure.flatten_up_to(tree)
    except ValueError as error:
        raise ValueError(f"{role} {prefix!r} does not match the nesting: {error}") from None
    return [setting for setting, part in zip(settings, parts) for _ in flatten(part)[0]]
