"""`custom_vjp` and `custom_jvp`."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from arraygrad._errors import NotDifferentiableError
from arraygrad._transforms.boundary import Function, deliver, holds_array
from arraygrad._transforms.bridges.gate import bridging
from arraygrad._transforms.custom.calls import CustomCall, JvpCall, VjpCall
from arraygrad._transforms.pickling import Decorating


class _CustomFunction(Decorating):
    #: The attributes through which it reaches the user's code, which jit has to watch.
    _reaches = ("_function", "_fwd", "_bwd", "_rule")

    def __init__(self, function: Function) -> None:
        if not callable(function):
            raise TypeError(f"a custom rule belongs to a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name: str = getattr(function, "__name__", type(function).__name__)
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except (TypeError, ValueError):  # Compiled functions may not say.
            self._signature = None

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __repr__(self) -> str:
        return f"<{self._name} with a custom rule>"

    def _arguments(self) -> tuple[Any, ...]:
        return (self._function,)

    def _added(self) -> dict[str, Any]:
        return {name: rule for name, rule in vars(self).items() if name in self._reaches}

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CustomCall:
        raise NotImplementedError

    @bridging
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raw = not holds_array((args, kwargs))
        if self._signature is not None and (kwargs or inspect.isfunction(self._function)):
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        call = self._call(args, kwargs)
        results = call.run()
        return call.structure.unflatten([deliver(result, raw) for result in results])

    def _no_rule(self, method: str) -> Function:
        def refuse(*args: Any, **kwargs: Any) -> Any:
            raise NotDifferentiableError(
                f"a derivative reached {self._name}, which has no rule yet. Call "
                f"{self._name}.{method} first."
            )

        return refuse


def _check_callable(method: str, *rules: Any) -> None:
    for rule in rules:
        if not callable(rule):
            raise TypeError(f"{method} takes functions, not {type(rule).__name__}")


class CustomVjp(_CustomFunction):
    """A function made by `custom_vjp`."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._fwd: Function = lambda *args, **kwargs: (self(*args, **kwargs), None)
        self._bwd = self._no_rule("defvjp(fwd, bwd)")

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Set the rules: ``fwd(*args) -> (out, saved)`` and ``bwd(saved, cotangent) -> tuple``."""
        _check_callable("defvjp", fwd, bwd)
        self._fwd, self._bwd = fwd, bwd

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CustomCall:
        call = VjpCall(self._name, self._function, args, kwargs)
        call.fwd, call.bwd = self._fwd, self._bwd
        call.roots = [*call.roots, self._fwd, self._bwd]
        parameters = self._signature.parameters.values() if self._signature else ()
        names = [f" ({p.name})" for p in parameters if p.kind < p.VAR_POSITIONAL]
        call.roles = [f"argument {k}{''.join(names[k : k + 1])}" for k in range(len(args))]
        return call


class CustomJvp(_CustomFunction):
    """A function made by `custom_jvp`."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._rule: Function | None = None
        self._without_rule = CustomVjp(function)
        self._without_rule._bwd = self._no_rule("defjvp(rule)")

    def defjvp(self, rule: Function) -> Function:
        """Set ``rule(primals, tangents) -> (out, tangent)``. It also serves as a decorator."""
        _check_callable("defjvp", rule)
        self._rule = rule
        return rule

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CustomCall:
        if self._rule is None:
            return self._without_rule._call(args, kwargs)
        call = JvpCall(self._name, self._function, args, kwargs)
        call.rule = functools.partial(self._rule, **kwargs)
        call.roots = [*call.roots, self._rule]
        return call


def custom_vjp(f: Function) -> CustomVjp:
    """`f` with a reverse rule of your own, which you then set with ``.defvjp(fwd, bwd)``.

    ``fwd(*args)`` returns ``(out, saved)``. ``bwd(saved, cotangent)`` returns a tuple with a
    cotangent, or None, for each positional argument. All three may call code that arraygrad cannot
    see into. Forward mode works if `bwd` is written with xp functions.

    >>> @ag.custom_vjp
    ... def exp(x):
    ...     return np.exp(np.asarray(x))
    >>> exp.defvjp(lambda x: (exp(x), exp(x)), lambda y, g: (g * y,))
    >>> ag.grad(exp)(0.0)
    np.float64(1.0)
    """
    return CustomVjp(f)


def custom_jvp(f: Function) -> CustomJvp:
    """`f` with a forward rule of your own, which you then set with ``.defjvp(rule)``.

    ``rule(primals, tangents)`` returns ``(out, tangent)``, and is linear in the tangents. It serves
    reverse mode too: at the price of a call for each element, if foreign code gets the tangents.

    >>> @ag.custom_jvp
    ... def softplus(x):
    ...     return xp.logaddexp(0.0, x)
    >>> @softplus.defjvp
    ... def rule(primals, tangents):
    ...     (x,), (t,) = primals, tangents
    ...     return softplus(x), t / (1 + xp.exp(-x))
    >>> ag.grad(softplus)(0.0)
    np.float64(0.5)
    """
    return CustomJvp(f)
