"""Run the project's tests on the GPU, then time the workloads beside the installed peers."""

import argparse
import functools
import sys
import time

from benchmarks.gpu_check import machine, report, timing
from benchmarks.gpu_check.suites import run_case, suites
from benchmarks.gpu_check.workers import Failure, run_jobs
from benchmarks.libraries import installed
from benchmarks.report import BLAS, FUSED, SMALL, disagreements

_SHOWN_FAILURES = 10


def _options(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    everything = [*FUSED, *BLAS, *SMALL]
    parser.add_argument("--seconds", type=float, default=440, help="for the whole run")
    parser.add_argument("--workloads", nargs="*", choices=everything, default=everything)
    parser.add_argument("--peers", nargs="*", choices=timing.PEERS, default=timing.PEERS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth test")
    parser.add_argument(
        "--stand-in", action="store_true", help="rehearse without a GPU, on small inputs"
    )
    options = parser.parse_args(arguments)
    if options.every < 1:
        parser.error("--every must be at least 1")
    return options


def _check(run, options, peers, workers, seconds, problems):
    """The results of each suite. Suites advance together, so a lack of time cuts them evenly."""
    cases = [
        (number / len(members), suite, number)
        for suite, members in suites().items()
        for number in range(0, len(members), options.every)
    ]
    cases = [case[1:] for case in sorted(cases)]
    # torch.compile is too slow to compile in its turn, so it fills its cache on disk meanwhile.
    warm = "torch.compile" in peers and workers > 2
    names = [name for name in options.workloads if name in FUSED and warm]
    warming = [(timing.measure, "torch.compile", name, 0, options.stand_in) for name in names]
    jobs = [*warming, *((run_case, *case) for case in cases)]
    results = run(jobs, workers=workers, seconds=seconds, limit=120)[len(warming) :]
    checks = {suite: [] for suite in suites()}
    for (suite, number), result in zip(cases, results):
        checks[suite].append(result)
        if isinstance(result, Failure):
            problems.append(f"{suite}: {suites()[suite][number][0]}\n{result.reason}")
    return checks


def _time(run, options, peers, deadline, problems):
    """One library at a time has the GPU, and its share of the time that is left."""
    timings, traffic, bandwidth = {name: {} for name in options.workloads}, {}, None
    libraries, span = ["arraygrad", *peers], 0 if options.stand_in else 0.3
    for position, library in enumerate(libraries):
        jobs = [(timing.measure, library, name, span, options.stand_in) for name in timings]
        if not position:
            jobs.insert(0, (timing.copy_bandwidth, span, options.stand_in))
        seconds = (deadline - time.monotonic()) / (len(libraries) - position)
        print(f"Timing {library}, for at most {seconds:.0f} s", file=sys.stderr, flush=True)
        results = run(jobs, workers=1, seconds=seconds, limit=seconds)
        if not position and isinstance(bandwidth := results.pop(0), Failure):
            problems.append(f"the copy\n{bandwidth.reason}")
            bandwidth = None
        for name, result in zip(timings, results):
            if isinstance(result, Failure):
                text = f"{name} with {library}\n{result.reason}"
                if library == "arraygrad":
                    problems.append(text)
                else:
                    print(text, file=sys.stderr)
            elif result is not None:
                result, traffic[name] = result
            timings[name][library] = result
    problems += disagreements(timings)
    return timings, traffic, bandwidth


def main(arguments=None):
    """Gives 1 if a result is wrong, and 2 if there is no GPU."""
    options = _options(arguments)
    deadline = time.monotonic() + options.seconds
    run = functools.partial(run_jobs, setting=functools.partial(machine.setting, options.stand_in))
    (gpu,) = run([(machine.describe_gpu, options.stand_in)], workers=1, seconds=61, limit=60)
    if isinstance(gpu, Failure | str):
        print(f"gpu-check cannot start: {getattr(gpu, 'reason', gpu)}", file=sys.stderr)
        return 2
    title, workers = gpu
    peers = [peer for peer in options.peers if peer in installed()]
    problems = []
    seconds = (deadline - time.monotonic()) * (0.55 if options.workloads else 1)
    print(f"Testing in {workers} processes, for at most {seconds:.0f} s", file=sys.stderr)
    checks = _check(run, options, peers, workers, seconds, problems)
    measured = _time(run, options, peers, deadline, problems) if options.workloads else ({}, {}, 0)
    for position, problem in enumerate(problems):
        print("FAILED", problem if position < _SHOWN_FAILURES else problem.splitlines()[0])
    print(f"\n{report.table(title, checks, *measured)}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
