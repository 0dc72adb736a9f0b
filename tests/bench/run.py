#!/usr/bin/env python3
"""Times dbg beside its peers, and prints the tables of docs/performance.md."""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

import peers
import programs
import subject
from harness import Figures, Job, contained, row

COLUMNS = ["launch, s", "next, ms", "first bt, ms", "bt, ms", "print, ms", "MiB a rank"]
Tool = Callable[[Job, Path], Figures]


def once(tool: Tool, job: Job) -> Figures:
    with contained() as scratch:
        return tool(job, scratch)


def medians(tools: dict[str, Tool], job: Job, runs: int) -> dict[str, Figures]:
    """The tools take turns, so that a busy moment of the machine does not fall on one."""
    rounds = [{name: once(tool, job) for name, tool in tools.items()} for _ in range(runs)]
    return {
        name: {column: statistics.median(one[name][column] for one in rounds) for column in figures}
        for name, figures in rounds[0].items()
    }


def table(tools: dict[str, Tool], built: list[Path], counts: list[int], runs: int) -> None:
    row("program", "ranks", "tool", *COLUMNS)
    row(*["---"] * (3 + len(COLUMNS)))
    for program in built:
        # Fills the page cache, and each tool's index cache.
        medians(tools, Job(program, 2, programs.breakpoint_line()), 1)
        for ranks in counts:
            results = medians(tools, Job(program, ranks, programs.breakpoint_line()), runs)
            if peer := results.get("tuned gdb"):
                results["gdb ÷ dbg"] = {column: peer[column] / results["dbg"][column] for column in COLUMNS}
            for name, figures in results.items():
                row(program.name, ranks, name, *(f"{figures[key]:.3g}" if key in figures else "" for key in COLUMNS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[4, 16, 64])
    parser.add_argument("--programs", choices=["small", "large"], nargs="+", default=["small", "large"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--link", type=int, metavar="MS", help="connect back in the test cluster, at this round trip")
    options = parser.parse_args()

    folder = subject.build()
    built = [programs.build(size, folder) for size in options.programs]
    if options.link is None:
        tools: dict[str, Tool] = {"no debugger": peers.bare, "tuned gdb": peers.tuned_gdb, "dbg": subject.local}
        table(tools, built, options.ranks, options.runs)
    else:
        with subject.cluster(built, options.link):
            table({"dbg --connect": subject.connect_back}, built, options.ranks, options.runs)


if __name__ == "__main__":
    main()
