#!/usr/bin/env python3
"""Times LAMMPS with and without `--offline`, `stats` on large arrays, and many core files beside gdb."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import programs
import subject
from chores import compare
from harness import MPIRUN, Figures, expect, timed

PROGRAMS = subject.ROOT / "tests/programs"
CELLS = 12_500_000


def melt(before: Sequence[str | Path]) -> Figures:
    start = time.monotonic()
    command = [*before, *MPIRUN, "-n", "2", "lmp", "-in", PROGRAMS / "melt.lmp", "-log", "none"]
    said = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)
    return {"whole run, s": time.monotonic() - start, "its loop, s": float(said.split("Loop time of ")[1].split()[0])}


def stats(program: Path) -> Figures:
    console = subject.Console([subject.DBG, "--json", *MPIRUN, "-n", "4", program, str(CELLS)])
    console.ask("break compare")
    console.ask("continue")
    figures: Figures = {}
    said = timed(figures, "stats", partial(console.ask, f"stats *heap@{CELLS}"))
    expect(all(f"{CELLS} elements" in own for own in said), str(said))
    return figures


def dump(program: Path, folder: Path, ranks: int) -> list[Path]:
    line = f"ulimit -c unlimited; mkdir -p $PMI_RANK; cd $PMI_RANK; {program} 2>/dev/null; true"
    folder.mkdir(exist_ok=True)
    subprocess.run(["mpirun.mpich", "-n", str(ranks), "sh", "-c", line], cwd=folder, check=True, capture_output=True)
    return sorted(folder.glob("*/core*"))


def stacks(commands: list[list[str | Path]]) -> Figures:
    start = time.monotonic()
    environment = os.environ | {"DEBUGINFOD_URLS": ""}
    pipe, merged = subprocess.PIPE, subprocess.STDOUT
    all_at_once = [subprocess.Popen(own, stdout=pipe, stderr=merged, env=environment) for own in commands]
    expect(all(b"dumped.cpp:" in own.communicate()[0] for own in all_at_once), "a stack has no line")
    return {"all stacks, s": time.monotonic() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=32)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    folder = subject.build()
    befores: dict[str, Sequence[str | Path]] = {"no debugger": [], "dbg --offline": [subject.DBG, "--offline"]}
    compare("LAMMPS", {name: partial(melt, before) for name, before in befores.items()}, options.runs)
    fields = programs.small("../programs/fields.cpp", "mpicxx.openmpi", folder)
    compare("100 MB on each of 4 ranks", {"dbg": partial(stats, fields)}, options.runs)
    dumped = programs.small("../programs/dumped.cpp", "mpicxx.mpich", folder)
    cores = dump(dumped, folder / "cores", options.cores)
    readers: dict[str, Callable[[], Figures]] = {
        "a gdb for each": partial(stacks, [["gdb", "-nx", "-batch", "-ex", "bt", dumped, core] for core in cores]),
        "dbg open": partial(stacks, [[subject.DBG, "open", *cores, "--batch", "-ex", "focus all", "-ex", "bt"]]),
    }
    compare(f"{len(cores)} core files", readers, options.runs)


if __name__ == "__main__":
    main()
