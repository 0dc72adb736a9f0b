"""Builds ring.c as it is, and linked with a great deal of debug information."""

import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().with_name("ring.c")
PLACEHOLDER = b"unitQQQQ"
COPIES = 80
HEADERS = ["algorithm", "functional", "map", "memory", "string", "unordered_map", "vector"]
TYPE = """
struct Cell{i} {{ int id; double coords[3]; std::string label; std::vector<double> field; }};
double solve{i}(int n) {{
    std::vector<Cell{i}> cells(n);
    std::map<int, std::shared_ptr<Cell{i}>> owned;
    std::unordered_map<int, Cell{i}> halo;
    for (auto &c : cells) {{ owned[c.id] = std::make_shared<Cell{i}>(c); halo[c.id] = c; }}
    std::sort(cells.begin(), cells.end(), [](auto &a, auto &b) {{ return a.id < b.id; }});
    return owned.size() + halo.size() + cells[0].coords[0];
}}"""


def breakpoint_line(name: str = SOURCE.name) -> str:
    lines = SOURCE.with_name(name).read_text().splitlines()
    return f"{name}:{next(number for number, line in enumerate(lines, 1) if line.endswith('/* BREAK */'))}"


def small(name: str, compiler: str, folder: Path, *options: str) -> Path:
    program = folder / Path(name).stem
    subprocess.run([compiler, "-g", *options, SOURCE.parent / name, "-o", program], check=True)
    return program


def plain(folder: Path) -> Path:
    return small(SOURCE.name, "gcc", folder, "-DPLAIN")


def build(size: str, folder: Path) -> Path:
    program = folder / size
    if not program.exists() or program.stat().st_mtime < SOURCE.stat().st_mtime:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            extra = [*ballast(Path(scratch)), "-lstdc++", "-lm"] if size == "large" else []
            subprocess.run(["mpicc.openmpi", "-g", "-O0", str(SOURCE), *extra, "-o", str(program)], check=True)
    return program


def ballast(folder: Path) -> list[str]:
    """Copies of one object file, each with a namespace of its own, so that no linker or index can merge them."""
    includes = "".join(f"#include <{header}>\n" for header in HEADERS)
    types = "".join(TYPE.format(i=i) for i in range(4))
    (folder / "unit.cc").write_text(f"{includes}namespace {PLACEHOLDER.decode()} {{{types}\n}}\n")
    subprocess.run(["g++", "-g", "-O2", "-c", "unit.cc"], cwd=folder, check=True)
    unit, copies = (folder / "unit.o").read_bytes(), [folder / f"copy{index}.o" for index in range(COPIES)]
    for index, copy in enumerate(copies):
        copy.write_bytes(unit.replace(PLACEHOLDER, b"unit%04d" % index))
    return list(map(str, copies))
