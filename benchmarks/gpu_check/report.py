"""The table that a run ends with."""

from benchmarks.gpu_check.timing import PEERS
from benchmarks.gpu_check.workers import Failure
from benchmarks.measure import Measurement
from benchmarks.report import FUSED, speedups

#: The share of copy bandwidth that rosenbrock should reach.
BANDWIDTH_TARGET = 0.8


def _cell(result):
    if isinstance(result, Measurement):
        return f"{result.median_ms:.3g}"
    return "fails" if isinstance(result, Failure) else result or "no time"


def _verdict(name, ratio, share):
    if name not in FUSED:
        return ""
    needs_share = name == "rosenbrock"
    slow = ratio is not None and ratio < 1
    if slow or (needs_share and share is not None and share < BANDWIDTH_TARGET):
        return "missed"
    return "unknown" if ratio is None or (needs_share and share is None) else "met"


def _aligned(rows):
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def table(title, checks, timings, traffic, bandwidth):
    """`checks` has the results of each suite, and `timings` those of each workload by library."""
    lines = [title, ""]
    for suite, results in checks.items():
        failed = sum(isinstance(result, Failure) for result in results)
        counts = f"{results.count(True)} passed, {failed} failed, {results.count(None)} not run"
        lines.append(f"{suite + ':':17}{counts}")
    rows = [["ms per call", "arraygrad", *PEERS, "vs best", "of copy", "target"]]
    ratios = speedups(timings, "arraygrad", PEERS, timings)
    for name, row in timings.items():
        ours, ratio, share = row["arraygrad"], ratios.get(name), None
        if isinstance(ours, Measurement) and bandwidth:
            share = traffic[name] / ours.median_ms / bandwidth
        cells = [_cell(row.get(library, "-")) for library in ("arraygrad", *PEERS)]
        cells += [
            "-" if ratio is None else f"{ratio:.2f}x",
            "-" if share is None else f"{share:.0%}",
        ]
        rows.append([name, *cells, _verdict(name, ratio, share)])
    copy = f"{bandwidth / 1e6:,.0f} GB/s" if bandwidth else "not measured"
    return "\n".join([*lines, f"{'copy bandwidth:':17}{copy}", "", *_aligned(rows)])
