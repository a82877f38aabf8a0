"""``python -m benchmarks.out_of_core``: a fit to four times the memory of two Dask workers.

It runs on a tenth of that data and then on all of it, each on a new cluster on loopback. Spilling
to disk is off, and a worker that passes its limit is killed, which fails the run.
"""

import argparse
import resource
import sys
import time

import dask
import numpy as np
from distributed import Client, LocalCluster

from examples.out_of_core_fit import TRUE_WEIGHTS, fit, synthetic_data

WORKERS = 2
_STRICT_MEMORY = {
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.scheduler.allowed-failures": 0,
}


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure(rows, chunk_rows, limit_bytes):
    """The seconds per pass, the passes, the workers' largest memory and the weights' error."""
    with (
        dask.config.set(_STRICT_MEMORY),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=limit_bytes,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        fit(*synthetic_data(2 * WORKERS * chunk_rows, chunk_rows))  # Imports and compiles.
        start = time.perf_counter()
        result = fit(*synthetic_data(rows, chunk_rows))
        seconds = (time.perf_counter() - start) / result.nfev
        peak = max(client.run(_peak_bytes).values())
    return seconds, result.nfev, peak, np.abs(result.x - TRUE_WEIGHTS).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit-mb", type=int, default=400, help="the memory of each worker")
    parser.add_argument("--chunk-rows", type=int, default=100_000)
    options = parser.parse_args()
    limit = options.limit_mb * 10**6
    rows = 4 * WORKERS * limit // TRUE_WEIGHTS.nbytes
    print("| Data | Passes | Time per pass | Peak memory of a worker | Error of the weights |")
    print("|---|---|---|---|---|")
    times = []
    for count in rows // 10, rows:
        seconds, passes, peak, error = measure(count, options.chunk_rows, limit)
        size = count * TRUE_WEIGHTS.nbytes / 1e6
        print(
            f"| {size:,.0f} MB | {passes} | {seconds:.2f} s | {peak / 1e6:.0f} MB | {error:.4f} |"
        )
        times.append(seconds)
    print(f"\nTen times the data takes {times[1] / times[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
