#!/usr/bin/env python3
"""Times what the interposer adds to a message, and one look at a stuck job beside eu-stack."""

import argparse
import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import programs
import subject
from chores import compare
from harness import MPIRUN, Figures, descendants, expect

STRAGGLER = "../programs/straggler.c"


def ping_pong(program: Path, before: Sequence[str | Path]) -> Figures:
    command = [*before, "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2", program]
    times = re.findall(r"took (\S+) (\S+)", subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL))[0]
    return {"blocking, ns": float(times[0]), "exchange of requests, ns": float(times[1])}


def by_dbg(launcher: int, _ranks: list[int]) -> str:
    return subprocess.check_output([subject.DBG, "why", "--samples", "1", "--pid", str(launcher)], text=True)


def by_eu_stack(_launcher: int, ranks: list[int]) -> str:
    environment = os.environ | {"DEBUGINFOD_URLS": ""}
    all_at_once = [
        subprocess.Popen(["eu-stack", "-s", "-p", str(pid)], stdout=subprocess.PIPE, env=environment) for pid in ranks
    ]
    return b"".join(process.communicate()[0] for process in all_at_once).decode()


def one_look(program: Path, ranks: int, look: Callable[[int, list[int]], str]) -> Figures:
    folder = os.environ["DBG_SHARED_DIR"]
    os.mkfifo(f"{folder}/fifo")
    job = subprocess.Popen([*MPIRUN, "-n", str(ranks), program, "read"], stdout=subprocess.PIPE, cwd=folder)
    assert job.stdout
    for _ in range(ranks):
        job.stdout.readline()
    pids = [pid for pid in descendants() if Path(f"/proc/{pid}/exe").resolve() == program]
    start = time.monotonic()
    said = look(job.pid, pids)
    figures = {"one look, s": time.monotonic() - start}
    expect(len(set(re.findall(r"straggler.c:\d+", said))) == 2, f"not the two lines: {said[:2000]}")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    folder = subject.build()
    pair = programs.small("pingpong.c", "mpicc.openmpi", folder, "-O2")
    dbg: list[str | Path] = [subject.DBG, "--batch", "-ex", "continue"]
    befores: dict[str, Sequence[str | Path]] = {
        "no debugger": [],
        "dbg --no-interposer": [*dbg, "--no-interposer"],
        "dbg": dbg,
    }
    compare("ping-pong", {name: partial(ping_pong, pair, before) for name, before in befores.items()}, options.runs)
    stuck = partial(one_look, programs.small(STRAGGLER, "mpicc.openmpi", folder), options.ranks)
    looks: dict[str, Callable[[], Figures]] = {
        "eu-stack -s": partial(stuck, by_eu_stack),
        "dbg why": partial(stuck, by_dbg),
    }
    compare(f"{options.ranks} ranks", looks, options.runs)


if __name__ == "__main__":
    main()
