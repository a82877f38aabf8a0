"""Run the workloads with every installed library, check that they agree, and print the tables."""

import argparse
import os
import sys

from benchmarks import report
from benchmarks.libraries import LIBRARIES, installed
from benchmarks.measure import ALL_WORKLOADS, Measurement, measure_apart


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", choices=ALL_WORKLOADS, default=list(ALL_WORKLOADS)
    )
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=installed())
    parser.add_argument("--seconds", type=float, default=1, help="to time each pair for")
    parser.add_argument("--limit", type=float, default=60, help="seconds to give up a pair after")
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios, with matplotlib")
    options = parser.parse_args(arguments)
    if "OPENBLAS_CORETYPE" in os.environ:
        print("OPENBLAS_CORETYPE is set, which may slow NumPy's BLAS", file=sys.stderr)

    results = {name: {} for name in options.workloads}
    failures = []
    for name, row in results.items():
        for library in options.libraries:
            row[library] = found = measure_apart(library, name, options.seconds, options.limit)
            measured = isinstance(found, Measurement)
            text = f"{found.median_ms:.3g} ms" if measured else found.splitlines()[0][:100]
            print(f"{name} with {library}: {text}", file=sys.stderr, flush=True)
            if not measured and LIBRARIES[library][0] == "arraygrad":
                failures.append(f"{library} on {name}: {found}")

    titles = {
        "median_ms": "Median call, in ms",
        "first_ms": "First call, in ms",
        "peak_mb": "Growth of peak resident memory over the first two calls, in MiB",
    }
    for field, title in titles.items():
        print(f"\n{title}\n\n{report.table(results, field)}")
    print(f"\n{report.summary(results)}\n")
    if options.chart:
        report.chart(results, options.chart)
    failures += report.disagreements(results)
    print("\n".join(failures) or "All results agree.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
