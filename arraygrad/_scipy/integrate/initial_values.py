"""``solve_ivp`` and ``odeint``."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from arraygrad._array import conditions
from arraygrad._array.array import wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.value import TRUE, Tracer, Value, computed, stop_gradient
from arraygrad._follow import attributes
from arraygrad._follow.running import call_followed
from arraygrad._ops import reductions
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped, transposed
from arraygrad._scipy._functions import handed, helper, runs_now, staged
from arraygrad._scipy._results import with_fields
from arraygrad._scipy._solving import Argument, Call, floating, in_double, on_cpu, solver
from arraygrad._scipy.integrate.flows import Flow, at_each
from arraygrad._scipy.integrate.trajectories import Settings, Trajectory
from arraygrad._transforms.solving.attached import Identity, Values, attach
from arraygrad._transforms.solving.callbacks import Callback
from arraygrad._transforms.solving.guarding import only_if
from arraygrad._transforms.solving.host import in_form_of
from arraygrad._transforms.solving.paths import Derived
from arraygrad._transforms.solving.roots import attach_separate_roots

#: Besides the solver's own steps, a function that branches is tried at so many times.
_SAMPLES = 64


def _first_state(given: Any) -> Value:
    (y0,) = floating(given)
    return cast(y0, np.promote_types(y0.dtype, float))


def _setting(given: Any, default: Any) -> Any:
    """The numbers of an option. jit compiles anew for others."""
    return default if given is None else np.array(computed(on_cpu(given), "a solver's option"))[()]


def _flow(call: Call, f: Callback, y0: Value, settings: Settings) -> Flow:
    size, dtype = y0.size, y0.dtype

    def field(t: Value, y: Value, *params: Value) -> list[Value]:
        (rates,) = f(t, y, *params)
        return [expand(reshaped(cast(rates, dtype), (rates.size,)), (size,))]

    is_fitted = (f.results[0].shape, f.results[0].dtype) == (y0.shape, dtype)
    return Flow(call.name, f if is_fitted else _Fitted(field, f), settings)


class _Fitted(Derived):
    """A field whose results had to be reshaped. It branches once the user's function is seen to."""

    def __init__(self, function: Any, source: Callback) -> None:
        super().__init__(function, 2, branches=False)
        self._source = source

    @property
    def branches(self) -> bool:
        return self._source.branches


def _explore(f: Callback, trajectory: Trajectory) -> None:
    """Derivatives look between the solver's points, where the function may take other branches."""
    mesh = trajectory.mesh
    times = np.r_[mesh, (mesh[1:] + mesh[:-1]) / 2, np.linspace(mesh[0], mesh[-1], _SAMPLES)]
    times = np.sort(times)
    f.visit_all(zip(times, trajectory(times).T))


def _reached(name: str, success: Value, values: Sequence[Value]) -> list[Value]:
    message = f"{name} did not reach the end of its interval, so its result has no derivative"
    return only_if(success, f"{message}. Its message says why.", values)


class TrackedSolution:
    """The dense output of a problem with tracked parameters, in place of an `OdeSolution`."""

    def __init__(self, flow: Flow, args: Values, end: Value, original: Any) -> None:
        self._flow, self._original = flow, original
        self._args = [wrap(value, value) for value in (end, *args)]

    def __call__(self, t: Any) -> Any:
        end, t0, y0, *params = map(array_operand, self._args)
        given = in_double(t)
        if given.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        times = reshaped(given, (given.size,))
        first, last, fixed = map(stop_gradient, (t0, end, times))
        is_inside = reductions.all((fixed - first) * (last - fixed) >= 0, axes=(0,), keepdims=False)
        message = "the dense output of solve_ivp has no derivative outside the solved interval."
        states = self._flow.extrapolated(
            end, *only_if(is_inside, message, [t0, times, y0, *params])
        )
        return wrap(reshaped(states, (y0.size, *given.shape)))

    def __getattr__(self, name: str) -> Any:
        if name in ("t_min", "t_max"):
            return call_followed(min if name == "t_min" else max, *self._args[:2])
        if name not in ("ascending", "n_segments", "ts"):
            raise AttributeError(f"the dense output of a tracked problem has no attribute {name!r}")
        return getattr(self._original, name)


def _columnwise(function: Any) -> Callable[..., Any]:
    """`function` for one state, where it expects them as columns."""
    return lambda t, y, _, *args: call_followed(
        np.ravel, call_followed(function, t, y[:, None], *args)
    )


def _event(call: Call, event: Any, like: Values, args: Sequence[Any]) -> tuple[Callback, Argument]:
    marks = {name: attributes.get(event, name, 0) for name in ("terminal", "direction")}

    def marked(function: Any) -> Any:
        vars(function).update(marks)
        return function

    callback = staged(call, event, like, args)
    return callback, handed(callback, marked)


def _event_times(flow: Flow, event: Callback, found: Value, args: Values, end: Value) -> Value:
    """The times of an event, which move so that its function stays zero."""
    captured, count = event.seal(), len(args)
    if not found.size:
        return found

    def residual(times: Value, t0: Value, *rest: Value) -> Value:
        states = flow.solution(t0, times, *rest[: count - 1])
        return at_each(event, times, states, rest[count - 1 :])

    verdict = TRUE, expand(end - args[0], found.shape)
    return attach_separate_roots(
        f"an event of {flow.name}", residual, found, [*args, *captured], verdict
    )


def _spliced(times: Value, first: Value, last: Value) -> Value:
    """The solver's own steps count as constants, apart from the two ends."""
    inner = take_slice(times, 0, slice(1, -1))
    return (
        concat(reshaped(first, (1,)), inner, reshaped(last, (1,)), axis=0)
        if times.size > 1
        else times
    )


@solver(integrate.solve_ivp)
def _solve_ivp(call: Call) -> Any:
    y0, (t0, end), options = (
        _first_state(call.y0),
        map(in_double, call_followed(list, call.t_span)),
        call.further,
    )
    if y0.ndim != 1 or not y0.size or not np.iterable(() if call.args is None else call.args):
        return call.let_scipy_object(y0=y0)
    args, like = () if call.args is None else tuple(call.args), [t0, y0]
    if call.vectorized:
        f = staged(call, _columnwise(call.fun), like, [call.fun, *args])
    else:
        f = staged(call, call.fun, like, args)
    given = [] if call.events is None else [call.events] if callable(call.events) else call.events
    events = [_event(call, event, like, args) for event in given]
    method = getattr(call.method, "__name__", None)
    method = method if getattr(integrate, str(method), None) is call.method else call.method
    limits = map(_setting, map(options.get, ("rtol", "atol", "max_step")), (1e-3, 1e-6, np.inf))
    flow = _flow(call, f, y0, Settings(method, *limits))
    # With DOP853, dense output would take further calls of the function.
    is_dense, is_returned = call.dense_output or method != "DOP853", call.dense_output

    def kept(result: Any, t0: Any, y0: Any) -> Any:
        if result.sol is not None and result.success and result.sol.t_min < result.sol.t_max:
            trajectory = Trajectory(result.sol, result.njev > 0)
            if f.branches:
                _explore(f, trajectory)
            key = Flow.key(t0, y0, *f.running, trajectory.mesh[-1] >= t0)
            flow.keep(key, trajectory)
        result.sol = result.sol if is_returned else None
        result.t = np.asarray(result.t, float)
        result.y = np.asarray(result.y, y0.dtype).reshape(len(y0), len(result.t))
        return result

    changes = {"jac": helper(call, options["jac"], like, args)} if "jac" in options else {}
    found = call.result(
        fun=handed(f),
        t_span=(t0, end),
        y0=y0,
        args=None,
        vectorized=False,
        events=None if call.events is None else [argument for _, argument in events],
        dense_output=is_dense,
        varies=call.t_eval is None or bool(events),
        then=kept,
        then_given=[t0, y0],
        **changes,
    )
    for (event, _), times, states in zip(events, found.t_events or (), found.y_events or ()):
        for k in range(len(times) if runs_now() else 0):
            event.visit(times[k], states[k])
    inputs = _reached(call.name, on_cpu(found.success), [t0, y0, *f.seal()])
    return _with_derivatives(call, flow, found, inputs, end, [event for event, _ in events])


def _with_derivatives(
    call: Call, flow: Flow, found: Any, inputs: Values, end: Value, events: Sequence[Callback]
) -> Any:
    def moving(states: Value, times: Value) -> Value:
        return attach(flow, [states], [inputs[0], times, *inputs[1:]])[0] if times.size else states

    @functools.cache
    def event_times() -> list[Value]:
        pairs = zip(events, found.t_events)
        return [_event_times(flow, event, on_cpu(times), inputs, end) for event, times in pairs]

    @functools.cache
    def last_time() -> Value:
        if not events or conditions.decide(on_cpu(found.status), "the end of solve_ivp") != 1:
            return end
        # The event that ended the solution is the latest of all.
        times = concat(*event_times(), axis=0)
        distances = wrap(stop_gradient((times - inputs[0]) * (end - inputs[0])))
        return array_operand(wrap(times)[np.argmax(distances)])

    @functools.cache
    def times() -> Value:
        steps = on_cpu(found.t)
        if call.t_eval is not None:
            return take_slice(in_double(call.t_eval), 0, slice(steps.size))
        ends = _spliced(steps, inputs[0], last_time())
        return attach(Identity(call.name), [steps], [ends])[0]

    def event_states() -> list[Any]:
        pairs = zip(map(on_cpu, found.y_events), event_times())
        return [wrap(transposed(moving(transposed(y), t)) if t.size else y) for y, t in pairs]

    makers: dict[str, Callable[[], Any]] = {
        "t": lambda: _delivered(times()),
        "y": lambda: wrap(moving(on_cpu(found.y), times())),
    }
    if call.dense_output:
        makers["sol"] = lambda: TrackedSolution(flow, inputs, last_time(), found.sol)
    if events:
        makers |= {"t_events": lambda: list(map(wrap, event_times())), "y_events": event_states}
    return with_fields(call.name, found, makers, inputs)


def _delivered(times: Value) -> Any:
    return wrap(times, times) if isinstance(times, Tracer) else in_form_of(times, np.array(times))


@solver(integrate.odeint)
def _odeint(call: Call) -> Any:
    y0, times, args = _first_state(call.y0), in_double(call.t), call.args
    if y0.ndim > 1 or times.ndim != 1 or type(args) is not tuple or y0.dtype.kind == "c":
        return call.let_scipy_object(y0=y0, t=times)
    y0, t0, flip = reshaped(y0, (y0.size,)), take_slice(times, 0, 0), 1 if call.tfirst else -1

    def ordered(function: Any) -> Callable[..., Any]:
        return lambda t, y, _, *rest: call_followed(function, *(t, y)[::flip], *rest)

    def handed_to(function: Any) -> Any:
        return lambda *pair: function(*pair[::flip])

    f = staged(call, ordered(call.func), [t0, y0], [call.func, *args])
    slopes = call.Dfun and helper(
        call, ordered(call.Dfun), [t0, y0], [call.Dfun, *args], adapt=handed_to
    )
    rtol, atol = (_setting(given, 1.49012e-8) for given in (call.rtol, call.atol))
    flow = _flow(call, f, y0, Settings("LSODA", rtol, atol, _setting(call.hmax, 0) or np.inf))

    def judged(result: Any, times: Any, y0: Any) -> Any:
        states, report = result
        is_reached = report["message"].startswith(("Integration successful", "Nothing was done"))
        if is_reached and f.branches and times[-1] != times[0]:
            _explore(f, flow.trajectory(times[0], times, y0, *f.running))
        return states, report, is_reached

    states, report, success = call.result(
        func=handed(f, handed_to),
        y0=y0,
        t=times,
        args=(),
        Dfun=slopes,
        full_output=True,
        then=judged,
        then_given=[times, y0],
    )
    inputs = _reached(call.name, on_cpu(success), [t0, times, y0, *f.seal()])
    result = wrap(transposed(attach(flow, [transposed(on_cpu(states))], inputs)[0]))
    return (result, report) if call.full_output else result
