"""What dbg is compared with: no debugger at all, and one tuned gdb a rank."""

import os
import re
import selectors
import subprocess
import time
from pathlib import Path

from harness import Figures, Job, debugger_memory, expect, timed

# $0 is the folder of the pipes, and the other words are gdb's command line.
WRAPPER = 'exec "$@" <"$0/in.$OMPI_COMM_WORLD_RANK" >"$0/out.$OMPI_COMM_WORLD_RANK" 2>&1'
# gdb reads the C library even without auto-solib-add, so its separate debug file is hidden too.
TUNING = [
    "auto-load off",
    "auto-solib-add off",
    "debug-file-directory /nonexistent",
    "debuginfod enabled off",
    "startup-with-shell off",
]


def bare(job: Job, _scratch: Path) -> Figures:
    start = time.monotonic()
    environment = {**os.environ, "RING_STAMP": "1"}
    stamps = subprocess.check_output([*job.launcher(), job.program], env=environment, stdin=subprocess.DEVNULL).split()
    expect(len(stamps) == job.ranks, "some rank did not report")
    return {"launch, s": max(map(float, stamps)) - start}


class Debuggers:
    """The MI channels of all ranks."""

    def __init__(self, folder: Path, ranks: int) -> None:
        def pipe(name: str) -> int:
            os.mkfifo(folder / name)
            return os.open(folder / name, os.O_RDWR)

        self.inputs = [pipe(f"in.{rank}") for rank in range(ranks)]
        self.pending = [b""] * ranks
        self.outputs = selectors.DefaultSelector()
        for rank in range(ranks):
            self.outputs.register(pipe(f"out.{rank}"), selectors.EVENT_READ, rank)

    def close(self) -> None:
        for descriptor in [*self.inputs, *(key.fd for key in self.outputs.get_map().values())]:
            os.close(descriptor)

    def ask(self, command: str, until: bytes = b"^done") -> list[str]:
        """Returns, by rank, the first record that starts with `until`."""
        for descriptor in self.inputs:
            os.write(descriptor, f"{command}\n".encode())
        replies: dict[int, str] = {}
        while len(replies) < len(self.inputs):
            for key, _ in self.outputs.select():
                *lines, self.pending[key.data] = (self.pending[key.data] + os.read(key.fd, 1 << 16)).split(b"\n")
                for line in lines:
                    if line.startswith(b"^error"):
                        raise RuntimeError(f"rank {key.data}: {line.decode()}")
                    if line.startswith(until):
                        replies.setdefault(key.data, line.decode())
        return [replies[rank] for rank in sorted(replies)]

    def resume(self, command: str, reason: str) -> None:
        expect(all(f'reason="{reason}"' in stop for stop in self.ask(command, b"*stopped")), "an unexpected stop")


def tuned_gdb(job: Job, scratch: Path) -> Figures:
    settings = [*TUNING, f"index-cache directory {job.program.parent}/gdb-index", "index-cache enabled on"]
    gdb = [
        "gdb",
        "-nx",
        "-q",
        "--interpreter=mi",
        *(word for setting in settings for word in ("-iex", f"set {setting}")),
    ]
    gdbs, start = Debuggers(scratch, job.ranks), time.monotonic()
    subprocess.Popen([*job.launcher(), "sh", "-c", WRAPPER, scratch, *gdb, job.program], stdin=subprocess.DEVNULL)
    gdbs.ask(f"-break-insert {job.breakpoint}")
    gdbs.resume("-exec-run", "breakpoint-hit")
    figures = {"launch, s": time.monotonic() - start}
    timed(figures, "next", lambda: gdbs.resume("-exec-next", "end-stepping-range"))
    stacks = timed(figures, "bt", lambda: gdbs.ask("-stack-list-frames"))
    expect(all('func="main"' in stack for stack in stacks), "a stack does not reach main")
    values = timed(figures, "print", lambda: gdbs.ask("-data-evaluate-expression seed"))
    job.check_seeds(re.findall(r'value="(.*)"', "\n".join(values)))
    figures |= debugger_memory(job)
    gdbs.close()
    return figures
