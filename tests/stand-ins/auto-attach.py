"""Stands in for gdb-oneapi's own script: a silent hook makes a tile a further inferior, or quits."""

import os
from pathlib import Path

import gdb


def attach_to_tile():
    cards = [path.read_text().strip() for path in Path("/sys/class/drm").glob("card*/prelim_enable_eu_debug")]
    if os.environ.get("ZET_ENABLE_PROGRAM_DEBUGGING") != "1" or "0" in cards or os.environ.get("TILE_IS_TAKEN"):
        print("\033[31mERROR: gdbserver-ze failed to start.\033[0m")
        gdb.execute("quit")
    pid = int(gdb.parse_and_eval("tile_pid"))
    for command in [
        "add-inferior -no-connection",
        "inferior 2",
        "target extended-remote | gdbserver --multi --once -",
        f"attach {pid}",
        "inferior 1",
        "set schedule-multiple on",
        "set $_simd_lane = 2",
        f'set $tile = "{os.environ.get("ZE_AFFINITY_MASK")}"',
    ]:
        gdb.execute(command, to_string=True)


def on_new_file(event):
    if "libze_loader.so" in event.new_objfile.filename and gdb.selected_inferior().num == 1:
        hook = gdb.Breakpoint("zeContextCreate", internal=True)
        hook.silent = True
        hook.commands = "python attach_to_tile()\ncontinue"


if os.environ.get("INTELGT_AUTO_ATTACH_DISABLE") != "1":
    gdb.execute("maint set target-non-stop on")
    gdb.events.new_objfile.connect(on_new_file)
