"""What the measurement of every tool shares: the job, clocks, memory and clean-up."""

import contextlib
import ctypes
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

MPIRUN = [
    "mpirun.openmpi",
    "--oversubscribe",
    "--allow-run-as-root",
    "--bind-to",
    "none",
    "--mca",
    "mpi_yield_when_idle",
    "1",
]
# ring.c has this many lines to step over after its breakpoint.
REPEATS = 5
TIME_LIMIT_S = 300
PR_SET_CHILD_SUBREAPER = 36

Figures = dict[str, float]
T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    program: Path
    ranks: int
    breakpoint: str

    def launcher(self) -> list[str]:
        return [*MPIRUN, "-n", str(self.ranks)]

    def check_seeds(self, values: list[str]) -> None:
        """`values` are what each rank gave for `seed`, in the order of the ranks."""
        expect(values == [str(rank * 10 + 7) for rank in range(self.ranks)], f"wrong values: {values}")


class PlainJob(Job):
    """Of processes that do not use MPI."""

    def launcher(self) -> list[str]:
        return ["mpirun.mpich", "-n", str(self.ranks)]


def expect(condition: bool, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def timed(figures: Figures, name: str, action: Callable[[], T]) -> T:
    """Records the first and the median time of an action, and returns its last result."""
    samples = []
    for _ in range(REPEATS):
        start = time.monotonic()
        result = action()
        samples.append((time.monotonic() - start) * 1000)
    figures[f"first {name}, ms"] = samples[0]
    figures[f"{name}, ms"] = statistics.median(samples)
    return result


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1]
            children.setdefault(int(parent), []).append(int(pid))
    found = children.get(os.getpid(), [])
    for child in found:
        found.extend(children.get(child, []))
    return found


def debugger_memory(job: Job) -> Figures:
    """The proportional set size of all that is neither a rank nor the launcher."""
    kib = 0
    for pid in descendants():
        with contextlib.suppress(OSError):
            executable = Path(f"/proc/{pid}/exe").readlink()
            if executable != job.program and executable.name not in (
                "orterun",
                "prterun",
                "mpiexec.hydra",
                "hydra_pmi_proxy",
            ):
                lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return {"MiB a rank": kib / 1024 / job.ranks}


@contextlib.contextmanager
def contained() -> Iterator[Path]:
    """Gives a scratch folder and a time limit, and afterwards ends every process that was started."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGALRM, lambda *_: expect(False, f"no end after {TIME_LIMIT_S} s"))
    signal.alarm(TIME_LIMIT_S)
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        # Killed ranks leave their files behind.
        for name in ("OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory", "DBG_SHARED_DIR"):
            os.environ[name] = scratch
        try:
            yield Path(scratch)
        finally:
            signal.alarm(0)
            while pids := descendants():
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                with contextlib.suppress(ChildProcessError):
                    os.wait()
