"""dbg itself, driven as a script drives it: here, and from the test cluster's desktop."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Figures, Job, debugger_memory, expect, timed

ROOT = Path(__file__).resolve().parents[2]
DBG = ROOT / "target/release/dbg"


def build() -> Path:
    """Builds dbg, and returns the folder for the programs."""
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked"], cwd=ROOT, check=True)
    folder = ROOT / "target/bench"
    folder.mkdir(exist_ok=True)
    return folder


class Console:
    def __init__(self, command: Sequence[str | Path]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, command: str) -> list[str]:
        """The texts of the answer's groups."""
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        reply = next(line for line in map(json.loads, self.process.stdout) if "command" in line)
        expect(reply["ok"], str(reply))
        return [group["text"] for group in reply["groups"]]

    def measure(self, job: Job, start: float) -> Figures:
        self.ask(f"break {job.breakpoint}")
        expect(all(job.breakpoint in stop for stop in self.ask("continue")), "a rank missed the breakpoint")
        figures = {"launch, s": time.monotonic() - start}
        stops = timed(figures, "next", lambda: self.ask("next"))
        expect(all("mix(token, 6)" in stop for stop in stops), f"the steps ended at {stops}")
        stacks = timed(figures, "bt", lambda: self.ask("bt"))
        expect(all(" main " in stack for stack in stacks), "a stack does not reach main")
        job.check_seeds(timed(figures, "print", lambda: self.ask("print seed")))
        return figures


def local(job: Job, _scratch: Path) -> Figures:
    start = time.monotonic()
    figures = Console([DBG, "--json", *job.launcher(), job.program]).measure(job, start)
    return figures | debugger_memory(job)


def on(host: str, line: str) -> list[str | Path]:
    return [ROOT / "tests/cluster/cluster", "on", host, "bash", "-lc", line]


@contextlib.contextmanager
def cluster(programs: list[Path], delay_ms: int) -> Iterator[None]:
    for host, path, target in [("desk", DBG, "dbg"), *(("login", program, program.name) for program in programs)]:
        with path.open("rb") as content:
            subprocess.run(on(host, f"rm -f {target}; cat >{target}; chmod +x {target}"), stdin=content, check=True)
    profile = "./dbg profile remove bench 2>/dev/null; ./dbg profile add bench --host login && ./dbg profile test bench"
    subprocess.run(on("desk", profile), check=True, stdout=subprocess.DEVNULL)
    subprocess.run([ROOT / "tests/cluster/cluster", "delay", str(delay_ms)], check=True)
    try:
        yield
    finally:
        subprocess.run([ROOT / "tests/cluster/cluster", "delay", "0"], check=True)
        subprocess.run(on("desk", "./dbg profile remove bench"), check=True, stdout=subprocess.DEVNULL)


def connect_back(job: Job, _scratch: Path) -> Figures:
    hosts = f"n1:{job.ranks // 2},n2:{job.ranks - job.ranks // 2}"
    line = f"exec ~/.local/bin/dbg --connect mpirun -H {hosts} -n {job.ranks} ./{job.program.name} 2>/dev/null"
    start = time.monotonic()
    offer = subprocess.Popen(on("n1", line), stdin=subprocess.DEVNULL)
    console = Console(on("desk", "exec ./dbg --json listen bench --accept 2>/dev/null"))
    figures = console.measure(job, start)
    console.ask("quit")
    offer.wait()
    return figures
