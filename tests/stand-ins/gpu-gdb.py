#!/usr/bin/python3
"""Stands in for the GPU side of cuda-gdb or gdb-oneapi, by the name that it is called by.

A real debugger does the work on mimic.c. This adds to its MI what the vendors' sources add for a device.
"""

import os
import queue
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

CUDA = "cuda" in Path(sys.argv[0]).name
real = [os.environ["REAL_CUDA_GDB"]] if CUDA else ["gdb", "-x", Path(__file__).resolve().with_name("auto-attach.py")]
if "--version" in sys.argv:
    os.execvp(real[0], [real[0], "--version"])
gdb = subprocess.Popen(real + sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
results, printing = queue.Queue(), threading.Lock()
focus = {"block": 0, "thread": 0}
coalescing = True
# The thread of mimic.c that passes for the device's.
DEVICE = 2


def say(line):
    with printing:
        print(line, flush=True)


def cuda_focus():
    place = f'blockIdx="({focus["block"]},0,0)",threadIdx="({focus["thread"]},0,0)"'
    return f'CudaFocus={{device="0",sm="{os.getpid() % 100}",warp="0",lane="0",kernel="0",grid="1",{place}}}'


def pass_on():
    for line in map(str.rstrip, gdb.stdout):
        if re.match(r"\d+\^", line):
            results.put(line)
            # What follows a result must not overtake it.
            results.join()
        elif not (line.startswith("*stopped") and f'thread-id="{DEVICE}"' in line):
            say(line)
        elif CUDA:
            line = line.replace("SIGSEGV", "CUDA_EXCEPTION_14").replace("Segmentation fault", "Warp Illegal Address")
            say(line.replace("*stopped", f"*stopped,{cuda_focus()}").replace(f'thread-id="{DEVICE}"', 'thread-id="1"'))
        else:
            say(f'{line},execution-mask="0xfc",simd-width="8"')
    if gdb.wait() < 0:
        os.kill(os.getpid(), -gdb.returncode)
    os._exit(gdb.returncode)


def read_on():
    if results.unfinished_tasks:
        results.task_done()


def ask(command):
    read_on()
    print(f"1{command}", file=gdb.stdin)
    return results.get().lstrip("0123456789")


def thread_table():
    names = ["current", "kernel", "blockIdx", "threadIdx", "filename", "line"]
    header = ",".join(f'{{width="1",alignment="1",col_name="{name}",colhdr="{name}"}}' for name in names)
    row = 'Row={{current=" ",kernel="0",blockIdx="({},0,0)",threadIdx="({},0,0)",filename="mimic.c",line="20"}}'
    rows = ",".join(row.format(*divmod(index, 1024)) for index in range(1 << 20))
    return f'^done,UncoalescedInfoCudaThreadsTable={{nr_rows="{1 << 20}",nr_cols="6",hdr=[{header}],body=[{rows}]}}'


def answer_as_cuda(command):
    global coalescing
    coalescing &= "coalescing off" not in command
    if command.startswith("-cuda-info-threads") and not coalescing:
        return thread_table()
    if command.startswith("-cuda-focus-switch"):
        wanted = {name: int(number) for name, number in re.findall(r"(block|thread) \(?(\d+)", command)}
        if wanted.get("block", 0) > 3 or "^error" in ask(f"-thread-select {DEVICE}"):
            return '^error,msg="Invalid coordinates requested. CUDA focus unchanged."'
        focus.update(wanted)
        ask(f'-data-evaluate-expression "blockIdx.x = {focus["block"]}, threadIdx.x = {focus["thread"]}"')
        return f"^done,{cuda_focus()}"
    result = ask(command)
    if " --thread " in command and result.startswith("^done"):
        ask("-thread-select 1")
    return re.sub(rf',\{{id="{DEVICE}".*\}}\]', "]", result) if command == "-thread-info" else result


def answer_as_oneapi(command):
    if lane := re.search(r"--lane (\d+)", command):
        ask(f'-data-evaluate-expression "$_simd_lane = {lane[1]}"')
        command = command.replace(lane[0], "")
    result = ask(command).replace(
        f'{{id="{DEVICE}",target-id="', f'{{id="{DEVICE}",execution-mask="0xfc",target-id="ZE '
    )
    idle = '{id="900",target-id="ZE 0.0.1.0",state="unavailable"},'
    return result.replace("threads=[", f"threads=[{idle}") if command == "-thread-info" else result


signal.signal(signal.SIGINT, lambda *_: gdb.send_signal(signal.SIGINT))
threading.Thread(target=pass_on).start()
for line in sys.stdin:
    token, command = re.match(r"(\d*)(.*)", line).groups()
    say(token + (answer_as_cuda if CUDA else answer_as_oneapi)(command))
    read_on()
gdb.stdin.close()
