#!/usr/bin/env python3
"""Times the native engine at containers, conditions, free running and a large real program, each beside a peer."""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import programs
import subject
from harness import MPIRUN, Figures, contained, expect, row, timed

MDB = "mdb-debugger==1.0.7"
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]


def compare(title: str, tools: dict[str, Callable[[], Figures]], runs: int) -> None:
    rounds: dict[str, list[Figures]] = {name: [] for name in tools}
    for name in list(tools) * runs:
        with contained():
            rounds[name].append(tools[name]())
    columns = list(next(iter(rounds.values()))[0])
    print()
    row(title, *columns)
    row(*["---"] * (1 + len(columns)))
    for name, results in rounds.items():
        row(name, *(f"{statistics.median(one[column] for one in results):.4g}" for column in columns))


def print_containers(ask: Callable[[str], str], ranks: int) -> Figures:
    figures: Figures = {}
    for kind, name in [("vector", "field"), ("map", "halo")]:
        expect(f"{ranks - 0.5}" in timed(figures, kind, partial(ask, f"print {name}")), f"{name} is wrong")
    return figures


def containers_by_dbg(program: Path, ranks: int) -> Figures:
    console = subject.Console([subject.DBG, "--json", *MPIRUN, "-n", str(ranks), program])
    console.ask(f"until {programs.breakpoint_line('containers.cpp')}")
    return print_containers(lambda command: "".join(console.ask(command)), ranks)


def containers_by_mdb(program: Path, ranks: int) -> Figures:
    tools = program.parent / "mdb"
    if not tools.exists():
        subprocess.run([sys.executable, "-m", "venv", tools], check=True)
        subprocess.run([tools / "bin/pip", "install", "--quiet", MDB], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["-h", "127.0.0.1", "-p", str(free.getsockname()[1])]
    variables = {"HOME": str(tools), "PATH": f"{tools}/bin:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}

    def start(*words: str) -> subprocess.Popen[bytes]:
        pipe, environment = subprocess.PIPE, os.environ | variables
        return subprocess.Popen(
            ["mdb", *words, *address], 0, None, pipe, pipe, subprocess.STDOUT, cwd=tools, env=environment
        )

    def read(process: subprocess.Popen[bytes], end: str) -> str:
        assert process.stdout
        text = ""
        while not re.search(end, text[-1000:]):
            text += (part := process.stdout.read(1 << 16)).decode(errors="replace")
            expect(bool(part), f"mdb has ended: {text}")
        return text

    def ask(command: str) -> str:
        assert client.stdin
        client.stdin.write(f"command {command}\n".encode())
        return read(client, r"\(mdb \S+\) $")

    launcher = ["--mpi-command", " ".join(MPIRUN), "--mpi-config-opt", "app"]
    server = start("launch", "-n", str(ranks), "-t", str(program), *launcher)
    read(server, "all debug clients connected")
    read(client := start("attach"), r"\(mdb \S+\) $")
    ask(f"break {programs.breakpoint_line('containers.cpp')}")
    ask("continue")
    return print_containers(ask, ranks)


def seconds(command: Sequence[str | Path]) -> float:
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    return float(re.findall(r"took ([\d.]+)", printed.stdout + printed.stderr)[0])


def hits(command: Callable[[str], Sequence[str | Path]]) -> Figures:
    rounds, placements = 30_000, {"any core": [], "one core": ["taskset", "-c", "0"]}
    return {
        f"hits a second, {name}": rounds / seconds([*words, *command(str(rounds))])
        for name, words in placements.items()
    }


def first_answers(command: Sequence[str | Path], commands: list[str], prompt: str) -> Figures:
    """From the start until each of the commands is answered."""
    start, figures = time.monotonic(), {}
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    assert process.stdin and process.stdout
    for name, line in zip(["breakpoint set, s", "stopped there, s", "first print, s"], commands):
        print(line, file=process.stdin, flush=True)
        answer = next(answer for answer in process.stdout if re.match(prompt, answer))
        expect(not re.search(r'"ok":false|^\^error|exited', answer), answer)
        figures[name] = time.monotonic() - start
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["containers", "conditions", "running", "real"])
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--real", nargs=3, metavar=("COMMAND", "PLACE", "VARIABLE"), help="the large program to time")
    options = parser.parse_args()
    folder, dbg = subject.build(), [str(subject.DBG), "--batch"]
    vectors, hot = programs.small("containers.cpp", "mpicxx.openmpi", folder), programs.small("hot.c", "gcc", folder)
    condition = f"break {programs.breakpoint_line('hot.c')} if round < 0"

    def by_gdbserver(rounds: str) -> list[str | Path]:
        steps = [
            "set sysroot /",
            f"target remote | gdbserver - {hot} {rounds}",
            "set breakpoint condition-evaluation target",
            condition,
            "continue",
        ]
        return [*GDB, *(word for step in steps for word in ("-ex", step)), hot]

    def running(prefix: list[str]) -> Figures:
        return {"seconds": seconds([*prefix, hot, "1000000000"])}

    work: dict[str, dict[str, Callable[[], Figures]]] = {
        "containers": {
            "mdb": partial(containers_by_mdb, vectors, options.ranks),
            "dbg": partial(containers_by_dbg, vectors, options.ranks),
        },
        "conditions": {
            "gdbserver": partial(hits, by_gdbserver),
            "dbg": partial(hits, lambda rounds: [*dbg, "-ex", condition, "-ex", "continue", hot, rounds]),
        },
        "running": {"no debugger": partial(running, []), "dbg": partial(running, [*dbg, "-ex", "continue"])},
    }
    if options.real:
        command, place, variable = options.real
        by_mi = [f"1-break-insert {place}", "-exec-run", f"1-data-evaluate-expression {variable}"]
        work["real"] = {
            "gdb": partial(first_answers, ["gdb", "-nx", "-i=mi", "--args", *command.split()], by_mi, r"1\^|\*stopped"),
            "dbg": partial(
                first_answers,
                [subject.DBG, "--json", *command.split()],
                [f"break {place}", "continue", f"print {variable}"],
                '{"command',
            ),
        }
    for title, tools in work.items():
        if options.only in (None, title):
            compare(title, tools, options.runs)


if __name__ == "__main__":
    main()
