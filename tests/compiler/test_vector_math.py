"""The vector math library against mpmath and NumPy, on several instruction sets."""

import ctypes
import math
import platform
from functools import cache

import llvmlite.binding as llvm
import mpmath
import numpy as np
import pytest

from arraygrad._compiler.targets.llvm.vector_math import VECTOR_FUNCTIONS, vector_function

NAMES = sorted(VECTOR_FUNCTIONS)
BINARY = {"atan2", "pow"}
DTYPES = {"float": np.float32, "double": np.float64}
# The width of each target's registers, in bytes.
TARGETS = {"host": 64, "avx2": 32, "sse2": 16}
ULP_LIMITS = {"sech2": 3.5, "erfc": 4.0}

EXACT = {
    "sech2": lambda x: mpmath.sech(x) ** 2,
    "logistic": lambda x: 1 / (1 + mpmath.exp(-x)),
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
}
ROUNDED = {
    "sech2": lambda x: (1 / np.cosh(x)) ** 2,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}


def loop(label, names, element, width):
    """Return IR items for a loop that stores the sum of the functions `names`."""
    vector = f"<{width} x {element}>"
    items, calls = [], []
    for index, name in enumerate(names):
        symbol, needed = vector_function(name, element, width)
        items += needed
        operands = f"{vector} %x, {vector} %y" if name in BINARY else f"{vector} %x"
        calls.append(f"%r{index} = call {vector} @{symbol}({operands})")
    if len(names) == 2:
        calls.append(f"%r2 = fadd {vector} %r0, %r1")
    body = "\n".join(calls)
    definition = f"""define void @{label}(ptr %xs, ptr %ys, ptr %out, i64 %n) {{
        entry: br label %loop
        loop: %i = phi i64 [0, %entry], [%next, %loop]
        %px = getelementptr {element}, ptr %xs, i64 %i
        %py = getelementptr {element}, ptr %ys, i64 %i
        %po = getelementptr {element}, ptr %out, i64 %i
        %x = load {vector}, ptr %px, align 1
        %y = load {vector}, ptr %py, align 1
        {body}
        store {vector} %r{len(calls) - 1}, ptr %po, align 1
        %next = add i64 %i, {width}
        %more = icmp ult i64 %next, %n
        br i1 %more, label %loop, label %done
        done: ret void }}"""
    return [*items, definition]


def optimized(items, machine):
    module = llvm.parse_assembly("\n".join(dict.fromkeys(items)))
    module.triple = machine.triple
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def every_loop(element, width):
    return [item for name in NAMES for item in loop(f"run_{name}", [name], element, width)]


def machine_for(target):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    if target == "host":
        cpu, flags = llvm.get_host_cpu_name(), features.flatten()
    elif platform.machine() not in ("x86_64", "AMD64") or not features.get(target):
        pytest.skip(f"this processor cannot run {target}")
    else:
        cpu, flags = "x86-64", "+avx2,+fma" if target == "avx2" else ""
    return llvm.Target.from_default_triple().create_target_machine(cpu, flags, jit=True)


@cache
def engine_for(target, element, width):
    machine = machine_for(target)
    engine = llvm.create_mcjit_compiler(optimized(every_loop(element, width), machine), machine)
    engine.finalize_object()
    return engine


def run(name, element, operands, target="host", width=None):
    dtype = np.dtype(DTYPES[element])
    engine = engine_for(target, element, width or TARGETS[target] // dtype.itemsize)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)
    count = len(operands[0])
    x, y, out = np.ones((3, count + 16), dtype)
    x[:count], y[:count] = operands[0], operands[-1]
    function = signature(engine.get_function_address(f"run_{name}"))
    function(x.ctypes.data, y.ctypes.data, out.ctypes.data, count)
    return out[:count]


@np.errstate(all="ignore")
def samples(name, element, count, seed=0):
    """Return operands from every binade, from where the function bends, and from its ends."""
    rng = np.random.default_rng(seed)
    info = np.finfo(DTYPES[element])
    lowest, highest = math.log(info.smallest_subnormal), math.log(info.max)

    def spread(low, high):
        return np.exp(rng.uniform(low, high, count)) * rng.choice([-1, 1], count)

    def uniform(low, high):
        return rng.uniform(low, high, count)

    parts = [spread(lowest, highest), spread(-20, 4), uniform(-1.2, 1.2), uniform(-6, 6)]
    if name == "atan2":
        x = np.concatenate([*parts, spread(highest - 1, highest), spread(lowest, lowest + 9)])
        operands = [np.clip(x * rng.uniform(-3, 3, x.size), -info.max, info.max), x]
        operands[0][:count] = spread(lowest, highest)
        # mpmath has no negative zero.
        operands[0][abs(operands[0]) < info.smallest_subnormal] = 0.0
    elif name == "pow":
        x = abs(np.concatenate([*parts, uniform(0.7, 1.42), 1 + spread(-15, -1)]))
        y = rng.uniform(lowest, highest, x.size) / np.log(x)
        whole = np.round(uniform(-20, 20))
        operands = [np.r_[x, uniform(-9, 9), uniform(0, 9)], np.r_[y, whole, uniform(-4, 4)]]
    elif name in ("sin", "cos", "tan"):
        turns = np.round(spread(0, 16)) * np.longdouble("1.57079632679489661923")
        operands = [np.concatenate([*parts, spread(0, 18), turns])]
    elif name in ("log", "log2", "log10", "log1p"):
        x = abs(np.concatenate([*parts, 1 + spread(-30, 0), spread(lowest, lowest + 30)]))
        operands = [np.r_[x, spread(-30, 0), abs(spread(-15, 0)) - 1] if name == "log1p" else x]
    else:
        end = {"sech2": -lowest / 2, "erfc": math.sqrt(-lowest)}.get(name, -lowest)
        ends = [uniform(-end, end), uniform(0.8, 1.01) * end, uniform(-1.01, -0.8) * end]
        operands = [np.concatenate([*parts, *ends, highest + uniform(-1, 1)])]
    return [operand.astype(info.dtype) for operand in operands]


@cache
def reference(name, element):
    """Return operands, the rounded results, and the rounding errors in ulp."""
    operands = samples(name, element, 150)
    info = np.finfo(DTYPES[element])
    function = EXACT.get(name) or getattr(mpmath, name)
    saturates = name in ("exp", "expm1", "sinh", "cosh", "tanh", "sech2", "logistic", "erf", "erfc")
    rounded, errors = [], []
    with mpmath.workprec(100), np.errstate(all="ignore"):
        for point in zip(*operands):
            point = [min(max(float(v), -2e3), 2e3) if saturates else float(v) for v in point]
            exact = function(*map(mpmath.mpf, point))
            rounded.append(info.dtype.type(float(exact)))
            finite = np.isfinite(rounded[-1])
            gap = float(np.spacing(abs(rounded[-1])))
            errors.append(float((exact - float(rounded[-1])) / gap) if finite else 0.0)
    return operands, np.array(rounded), np.array(errors)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("target", TARGETS)
def test_error_in_ulp(name, element, target):
    operands, rounded, rounding = reference(name, element)
    result = run(name, element, operands, target)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(result[~finite], rounded[~finite])
    steps = (result[finite] - rounded[finite]) / np.spacing(abs(rounded[finite]))
    assert np.max(abs(steps - rounding[finite])) <= ULP_LIMITS.get(name, 2.0)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("target", TARGETS)
def test_special_values_match_numpy(name, element, target):
    info = np.finfo(DTYPES[element])
    odd = 2.0 ** (info.nmant + 1) - 1
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2.5, 1e4, odd, odd + 1, odd / 2]
    values = np.array([*sizes, info.max, np.inf, np.nan], info.dtype)
    payload = (values[-1:].view(f"u{info.bits // 8}") + 0x3FF).view(info.dtype)
    values = np.r_[values, -values, payload]
    operands = [v.ravel() for v in np.meshgrid(values, values)] if name in BINARY else [values]
    with np.errstate(all="ignore"):
        function = ROUNDED.get(name) or getattr(np, name)
        expected = function(*[v.astype(np.float64) for v in operands]).astype(info.dtype)
    result = run(name, element, operands, target)
    np.testing.assert_allclose(result, expected, rtol=6 * info.eps, atol=0)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("target", TARGETS)
def test_whole_results_are_exact(element, target):
    exponents = np.arange(-140, 128)
    assert (run("log2", element, [2.0**exponents], target) == exponents).all()
    assert (run("pow", element, [0 * exponents + 2, exponents], target) == 2.0**exponents).all()
    exponents = np.arange(11 if element == "float" else 23)
    powers = [float(10 ** int(n)) for n in exponents]
    assert (run("log10", element, [powers], target) == exponents).all()
    bases, exponents = (v.ravel() for v in np.meshgrid(np.arange(-60, 61), np.arange(5)))
    assert (run("pow", element, [bases, exponents], target) == bases**exponents).all()
    for name in ("exp", "cos", "cosh", "sech2", "erfc"):
        assert run(name, element, [[0.0]], target) == 1


@pytest.mark.parametrize(("element", "width"), [("float", 1), ("float", 2), ("double", 1)])
def test_bits_depend_on_neither_width_nor_neighbours(element, width):
    for name in NAMES:
        operands = samples(name, element, 100)
        order = np.random.default_rng(1).permutation(len(operands[0]))
        shuffled = run(name, element, [operand[order] for operand in operands])
        np.testing.assert_array_equal(run(name, element, operands, width=width)[order], shuffled)


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("pair", [("tanh", "sech2"), ("sin", "cos"), ("sinh", "cosh")])
def test_a_function_and_its_derivative_share_their_work(pair, element):
    def cost(names):
        module = optimized(loop("run", names, element, 4), machine_for("host"))
        text = str(module.get_function("run"))
        return text.count("@llvm.fmuladd"), text.count("fdiv")

    (products, divisions), (both_products, both_divisions) = cost(pair[:1]), cost(pair)
    assert both_products <= products + 3
    assert both_divisions == divisions


@pytest.mark.parametrize(("element", "width"), [("float", 4), ("double", 2)])
def test_compiles_for_aarch64(element, width):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    assert "fmla" in machine.emit_assembly(optimized(every_loop(element, width), machine))
