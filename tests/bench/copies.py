#!/usr/bin/env python3
"""Times copies beside rsync, and a login beside ssh, in the test cluster."""

import argparse
import itertools
import statistics
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

import programs
import subject
from harness import expect, row

# Both tools use a connection that is open already.
SSH = "ssh -o ControlMaster=auto -o ControlPath=~/.ssh/bench -o ControlPersist=600"
COPY = {
    "push": {"rsync": f"rsync -a -e '{SSH}' {{0}}/ login:copy/", "dbg": "./dbg sync bench push {0} copy"},
    "pull": {"rsync": f"rsync -a -e '{SSH}' login:{{0}}/ copy/", "dbg": "./dbg sync bench pull copy {0}"},
}
MAX_SOURCE_BYTES = 32 << 10


class Shell:
    """Stays open, so that entering the host is not timed."""

    def __init__(self, host: str) -> None:
        self.bash = subprocess.Popen(subject.on(host, "bash"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def seconds(self, line: str) -> float:
        assert self.bash.stdin and self.bash.stdout
        start = time.monotonic()
        print(f"({line}) </dev/null >/dev/null; echo $?", file=self.bash.stdin, flush=True)
        expect(self.bash.stdout.readline() == "0\n", f"`{line}` failed")
        return time.monotonic() - start


def headers(count: int) -> Iterator[tuple[str, Path]]:
    """This machine's C and C++ headers, as often as it takes, 50 to a folder."""
    found = [path for path in sorted(Path("/usr/include").rglob("*")) if path.is_file() and not path.is_symlink()]
    small = [path for path in found if path.stat().st_size <= MAX_SOURCE_BYTES]
    for index, path in zip(range(count), itertools.cycle(small), strict=False):
        yield f"{index // 1000}/{index // 50}/{index}-{path.name}", path


def place(name: str, files: list[tuple[str, Path]]) -> None:
    for host in ("desk", "login"):
        unpack = subject.on(host, f"rm -rf {name}; mkdir {name}; tar -x -C {name}")
        with subprocess.Popen(unpack, stdin=subprocess.PIPE) as tar, tarfile.open(fileobj=tar.stdin, mode="w|") as out:
            # The same file twice would become a hard link.
            out.dereference = True
            for inside, path in files:
                out.add(path, inside)


def compare(label: str, samples: dict[str, list[float]]) -> None:
    peer, own = (statistics.median(seconds) for seconds in samples.values())
    row(label, f"{peer:.3g}", f"{own:.3g}", f"{peer / own:.1f}")


def copies(desk: Shell, login: Shell, name: str, runs: int) -> None:
    for direction, target in (("push", login), ("pull", desk)):
        first: dict[str, list[float]] = {tool: [] for tool in COPY[direction]}
        again: dict[str, list[float]] = {tool: [] for tool in COPY[direction]}
        for _, (tool, line) in itertools.product(range(runs), COPY[direction].items()):
            first[tool].append(desk.seconds(line.format(name)))
            again[tool].append(desk.seconds(line.format(name)))
            # Files that are made just after many were deleted cost ext4 far more.
            target.seconds(f"diff -r {name} copy && mv copy $(mktemp -d spent-XXXXXX) && sync")
        compare(f"{name}, {direction}", first)
        compare(f"{name}, {direction}, unchanged", again)


def logins(desk: Shell, runs: int) -> None:
    samples: dict[str, list[float]] = {"ssh": [], "dbg": []}
    desk.seconds("mkdir -p empty")
    for _ in range(runs * 3):
        samples["ssh"].append(desk.seconds("ssh login true"))
        desk.seconds("./dbg logout bench")
        samples["dbg"].append(desk.seconds("./dbg sync bench push empty empty"))
    compare("login", samples)


def steps_during_copy(desk: Shell, login: Shell, direction: str) -> None:
    login.seconds("printf 'int a, b;\\nint main() { for (;;) {\\na++;\\nb++; } }' >loop.c; gcc -g -o loop loop.c")
    console = subject.Console(subject.on("desk", "exec ./dbg --json launch bench -- ./loop 2>/dev/null"))
    console.ask("next")
    samples = []
    with subprocess.Popen(
        subject.on("desk", COPY[direction]["dbg"].format("large")), stdout=subprocess.DEVNULL
    ) as copy:
        while copy.poll() is None:
            start = time.monotonic()
            console.ask("next")
            samples.append((time.monotonic() - start) * 1000)
    console.ask("quit")
    desk.seconds(f"rm -rf copy; {SSH} login rm -rf copy")
    print(f"`next` during a {direction}: median {statistics.median(samples):.0f} ms, longest {max(samples):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, nargs="+", default=[0, 50], metavar="MS")
    parser.add_argument("--files", type=int, nargs="*", default=[5000, 50000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    large = programs.build("large", subject.build())
    trees = {f"{count}-files": list(headers(count)) for count in options.files} | {"large": [("file", large)]}
    for name, files in trees.items():
        place(name, files)
        print(f"{name}: {sum(path.stat().st_size for _, path in files) / 1e6:.0f} MB")
    desk, login = Shell("desk"), Shell("login")
    for delay in options.links:
        with subject.cluster([], delay):
            desk.seconds(f"rm -rf copy; {SSH} login rm -rf copy")
            row(f"{delay} ms", "peer, s", "dbg, s", "peer ÷ dbg")
            logins(desk, options.runs)
            for name in trees:
                copies(desk, login, name, options.runs)
            for direction in COPY:
                steps_during_copy(desk, login, direction)
            desk.seconds(f"{SSH} -O exit login 2>&1")
    for host in (desk, login):
        host.seconds(f"rm -rf spent-* empty loop loop.c {' '.join(trees)}")


if __name__ == "__main__":
    main()
