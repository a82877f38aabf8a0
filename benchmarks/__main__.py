"""Run the programs with every installed library, check that they agree, and print the tables."""

import argparse
import contextlib
import os
import pickle
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks import report
from benchmarks.floors import FLOORS
from benchmarks.kinds import KINDS, PROGRAMS
from benchmarks.libraries import AVX2, LIBRARIES, OURS, installed
from benchmarks.measure import FLOOR, Measurement, Runner


def _options(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--workloads", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument(
        "--libraries", nargs="+", choices=[*LIBRARIES, FLOOR], default=[*installed(), FLOOR]
    )
    parser.add_argument("--seconds", type=float, default=0.3, help="to time each pair for")
    parser.add_argument("--limit", type=float, default=20, help="seconds to give up a pair after")
    parser.add_argument("--avx2", action="store_true", help="keep every library from AVX-512")
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios, with matplotlib")
    parser.add_argument("--save", metavar="FILE", type=Path, help="keep the measurements")
    parser.add_argument(
        "--peers-from",
        metavar="FILE",
        type=Path,
        help="take the peers that are not among --libraries from your own earlier --save",
    )
    return parser.parse_args(arguments)


def _measure_all(options):
    results = {}
    with contextlib.closing(Runner()) as runner:
        for kind in map(KINDS.get, options.kinds):
            for name in (name for name in kind.programs if name in options.workloads):
                row = results[name] = {}
                for library in (*kind.libraries, *[FLOOR] * (name in FLOORS)):
                    if library not in options.libraries:
                        continue
                    found = runner.measure(library, name, options.seconds, options.limit)
                    row[library] = found
                    text = f"{found.median_ms:.3g} ms" if type(found) is Measurement else found
                    print(f"{name} with {library}: {text.splitlines()[0][:100]}", file=sys.stderr)
    return results


def main(arguments=None):
    options = _options(arguments)
    if "OPENBLAS_CORETYPE" in os.environ:
        print("OPENBLAS_CORETYPE is set, which may slow NumPy's BLAS", file=sys.stderr)
    earlier = pickle.loads(options.peers_from.read_bytes()) if options.peers_from else {}
    with tempfile.TemporaryDirectory() as folder:  # A first call finds nothing compiled.
        caches = {"ARRAYGRAD_CACHE_DIR": "", "TORCHINDUCTOR_CACHE_DIR": folder}
        with mock.patch.dict(os.environ, caches | (AVX2 if options.avx2 else {})):
            results = _measure_all(options)
    kept = set()
    for name, row in results.items():
        for library in earlier.get(name, {}).keys() - {*row, *OURS}:
            row[library] = earlier[name][library]
            kept.add(library)
    if options.save:
        options.save.write_bytes(pickle.dumps(results))

    titles = {
        "median_ms": "Median call, in ms",
        "first_ms": "First call, in ms",
        "peak_mb": "Growth of peak resident memory over the first two calls, in MiB",
    }
    for field, title in titles.items():
        print(f"\n{title}\n\n{report.table(results, field)}")
    print(f"\nTimes as fast as the best peer\n\n{report.summary(results)}\n")
    if kept:
        print(f"From an earlier run: {', '.join(sorted(kept))}.")
    if options.chart:
        report.chart(results, options.chart)
    failures = [*report.failures(results), *report.disagreements(results)]
    print("\n".join(failures) or "All results agree.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
