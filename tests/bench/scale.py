#!/usr/bin/env python3
"""Times dbg at many real ranks, and at many simulated ones behind the real protocol and tree."""

import argparse
import os
import re
import resource
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

import peers
import programs
import subject
from harness import Figures, Job, PlainJob, contained, expect, row, timed

ACTIONS = ["next", "bt", "print"]


def real(job: Job) -> Figures:
    with contained() as scratch:
        bare = peers.bare(job, scratch)["launch, s"]
    with contained() as scratch:
        own = subject.local(job, scratch)
    return {
        "launcher alone, s": bare,
        "launch, s": own["launch, s"],
        "dbg's share a rank, ms": (own["launch, s"] - bare) * 1000 / job.ranks,
        **{f"{action} a rank, µs": own[f"{action}, ms"] * 1000 / job.ranks for action in ACTIONS},
        "MiB a rank": own["MiB a rank"],
    }


def simulated(ranks: int) -> Figures:
    with contained() as scratch:
        os.chdir(scratch)
        Path("mpirun").symlink_to(subject.DBG.with_name("examples") / "simulated-job")
        start = time.monotonic()
        console = subject.Console(["env", "DBG_LOG=log", subject.DBG, "--json", "./mpirun", "-n", str(ranks), "true"])
        console.ask("continue")
        figures, before = {"start, s": time.monotonic() - start}, len(Path("log").read_text())
        expect(len(timed(figures, "next", partial(console.ask, "next"))) == 1, "the ranks have parted")
        sizes = re.findall(r"received .*FromSession \((\d+) bytes", Path("log").read_text()[before:])
        console.ask("continue")
        console.ask("focus all")
        expect(len(timed(figures, "bt", partial(console.ask, "bt"))) == 3, "the stacks are not those of the scene")
        os.chdir(subject.ROOT)
    return {key: value for key, value in figures.items() if not key.startswith("first")} | {
        "bytes of a stop": max(map(int, sizes))
    }


def table(results: dict[str, list[Figures]]) -> None:
    columns = list(next(iter(results.values()))[0])
    print()
    row("job", *columns)
    row(*["---"] * (1 + len(columns)))
    for name, runs in results.items():
        row(name, *(f"{statistics.median(run[column] for run in runs):.3g}" for column in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", type=int, nargs="*", default=[64, 256])
    parser.add_argument("--plain", type=int, nargs="*", default=[64, 2048])
    parser.add_argument("--simulated", type=int, nargs="*", default=[1000, 100_000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    folder, line = subject.build(), programs.breakpoint_line()
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked", "--examples"], cwd=subject.ROOT, check=True)
    # The launchers need them.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    jobs = {f"{ranks} MPI ranks": Job(programs.build("small", folder), ranks, line) for ranks in options.mpi}
    jobs |= {f"{ranks} plain processes": PlainJob(programs.plain(folder), ranks, line) for ranks in options.plain}
    if jobs:
        table({name: [real(job) for _ in range(options.runs)] for name, job in jobs.items()})
    if options.simulated:
        table(
            {f"{ranks} simulated ranks": [simulated(ranks) for _ in range(options.runs)] for ranks in options.simulated}
        )


if __name__ == "__main__":
    main()
