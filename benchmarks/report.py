"""Tables, ratios and a chart from ``results[workload][library]``."""

import statistics

import numpy as np

from benchmarks.kinds import BLAS as BLAS
from benchmarks.kinds import FUSED as FUSED
from benchmarks.kinds import KINDS
from benchmarks.kinds import SMALL as SMALL
from benchmarks.libraries import LIBRARIES, OURS
from benchmarks.measure import FLOOR, Measurement

EAGER_PEERS = ["PyTorch", "autograd"]
PEERS = [*EAGER_PEERS, "jax.jit", "torch.compile"]


def failures(results):
    for name, row in results.items():
        for library in OURS:
            if isinstance(row.get(library), str):
                yield f"{library} on {name}: {row[library]}"


def disagreements(results):
    """Where a library's value or gradient differs from that of the first one measured."""
    for name, row in results.items():
        measured = {
            library: m
            for library, m in row.items()
            if isinstance(m, Measurement) and library != FLOOR
        }
        for library, found in list(measured.items())[1:]:
            reference = next(iter(measured.values()))
            tolerance = 1e-4 if reference.gradient.dtype == np.float32 else 1e-8
            for a, b in (found.value, reference.value), (found.gradient, reference.gradient):
                if a.shape != b.shape or not np.abs(a - b).max() <= tolerance * np.abs(b).max():
                    yield f"{library} disagrees with {next(iter(measured))} on {name}"


def _rounded(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _cell(measurement, field):
    if not isinstance(measurement, Measurement):
        return measurement.partition(":")[0]
    return _rounded(getattr(measurement, field))


def table(results, field):
    columns = [*LIBRARIES, *[FLOOR] * (field == "median_ms")]
    libraries = [library for library in columns if any(library in row for row in results.values())]
    rows = [["Workload", *libraries], ["---", *["---:"] * len(libraries)]]
    rows += [
        [name, *(_cell(row.get(lib, ""), field) for lib in libraries)]
        for name, row in results.items()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def speedups(results, ours, others, names, field="median_ms"):
    """For each workload, the best of the `others` divided by `ours`."""
    ratios = {}
    for name in names:
        row = {
            k: getattr(m, field) for k, m in results.get(name, {}).items() if type(m) is Measurement
        }
        if ours in row and (theirs := [row[library] for library in others if library in row]):
            ratios[name] = min(theirs) / row[ours]
    return ratios


def _mean_and_lowest(ratios):
    if not ratios:
        return ["", ""]
    worst = min(ratios, key=ratios.get)
    return [
        _rounded(statistics.geometric_mean(ratios.values())),
        f"{_rounded(ratios[worst])} ({worst})",
    ]


def summary(results):
    """By kind of program, the geometric means: `jit` against any peer, and eager against eager."""
    rows = [
        [
            "Kind of program",
            "Programs",
            "`jit`",
            "Lowest",
            "Eager",
            "Lowest",
            "First call against JAX",
        ],
        ["---", "---:", "---:", "---", "---:", "---", "---:"],
    ]
    for title, names, _ in KINDS.values():
        if count := len(results.keys() & names):
            compiled = _mean_and_lowest(speedups(results, "jit", PEERS, names))
            eager = _mean_and_lowest(speedups(results, "eager", EAGER_PEERS, names))
            first = _mean_and_lowest(speedups(results, "jit", ["jax.jit"], names, "first_ms"))[0]
            rows.append([title, str(count), *compiled, *eager, first])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(results, path):
    from matplotlib.figure import Figure

    names = [name for name in results if name != "tiny"]
    figure = Figure(figsize=(9, 0.2 * len(names) + 1.2), layout="constrained")
    panels = [
        ("jit", PEERS, "jit against the best peer"),
        ("eager", EAGER_PEERS, "eager against the best eager peer"),
    ]
    for axes, (ours, others, title) in zip(figure.subplots(1, 2, sharey=True), panels):
        ratios = speedups(results, ours, others, names)
        numbers = np.array([ratios.get(name, np.nan) for name in names])
        colours = np.where(numbers >= 1, "#2b6cb0", "#c53030")
        bars = axes.barh(names, numbers - 1, left=1, color=colours)
        axes.bar_label(bars, list(map(_rounded, numbers)), padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", title=title, xlabel="times as fast")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        low, high = min(np.nanmin(numbers), 1), max(np.nanmax(numbers), 1)
        margin = max((high / low) ** 0.17, 1.2)  # Room for the labels.
        axes.set_xlim(low / margin, high * margin)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)
