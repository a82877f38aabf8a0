"""Tables, ratios and a chart from ``results[workload][library]``."""

import statistics

import numpy as np

from benchmarks.measure import Measurement
from benchmarks.more_workloads import MORE_WORKLOADS
from benchmarks.workloads import WORKLOADS

SMALL, FUSED, BLAS = list(WORKLOADS)[:3], list(WORKLOADS)[3:9], list(WORKLOADS)[9:]
EAGER_PEERS = ["PyTorch", "autograd"]
PEERS = [*EAGER_PEERS, "jax.jit", "torch.compile"]


def disagreements(results):
    """Where a library's value or gradient differs from that of the first one measured."""
    for name, row in results.items():
        measured = {library: m for library, m in row.items() if isinstance(m, Measurement)}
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
    libraries = list(next(iter(results.values())))
    rows = [["Workload", *libraries], ["---", *["---:"] * len(libraries)]]
    rows += [
        [name, *(_cell(row[lib], field) for lib in libraries)] for name, row in results.items()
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


def summary(results):
    more = list(MORE_WORKLOADS)
    comparisons = [
        ("jit against eager, without the BLAS rows", "jit", ["eager"], SMALL + FUSED),
        ("jit against PyTorch, the first three", "jit", ["PyTorch"], SMALL),
        ("jit against the best peer, rosenbrock to mixture", "jit", PEERS, FUSED),
        ("jit against the best peer, the BLAS rows", "jit", PEERS, BLAS),
        ("jit against the best peer, the further programs", "jit", PEERS, more),
        ("jit against jax.jit, a tiny call", "jit", ["jax.jit"], ["tiny"]),
        ("jit against jax.jit, first call", "jit", ["jax.jit"], [*WORKLOADS, *more], "first_ms"),
        ("eager against PyTorch, the first three", "eager", ["PyTorch"], SMALL),
        ("eager against the best eager peer, rosenbrock on", "eager", EAGER_PEERS, FUSED + BLAS),
        ("eager against the best eager peer, the further programs", "eager", EAGER_PEERS, more),
    ]  # fmt: skip
    lines = ["| Times as fast | Geometric mean | Lowest |", "| --- | ---: | --- |"]
    for title, *question in comparisons:
        if ratios := speedups(results, *question):
            worst = min(ratios, key=ratios.get)
            mean = statistics.geometric_mean(ratios.values())
            lines.append(f"| {title} | {_rounded(mean)} | {_rounded(ratios[worst])} ({worst}) |")
    return "\n".join(lines)


def chart(results, path):
    from matplotlib.figure import Figure

    names = [name for name in results if name != "tiny"]
    figure = Figure(figsize=(9, 0.3 * len(names) + 1.2), layout="constrained")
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
