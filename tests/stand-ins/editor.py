"""Stands in for Habana's extension: debugs a kernel over DAP at a port, and ends when its input does."""

import json
import socket
import sys

stream = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rwb")
count = 0


def until(fits):
    while header := stream.readline():
        stream.readline()
        if fits(message := json.loads(stream.read(int(header.split()[1])))):
            return message
    raise ConnectionResetError


def send(command, **arguments):
    global count
    count += 1
    body = json.dumps({"seq": count, "type": "request", "command": command, "arguments": arguments}).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stream.flush()


def ask(command, **arguments):
    send(command, **arguments)
    return until(lambda message: message.get("request_seq") == count).get("body")


try:
    ask("initialize", adapterID="tpc")
except ConnectionError:
    sys.exit("closed")
send("launch", program="/srv/scratch/work/train.py", console="internalConsole", stopOnEntry=True)
until(lambda message: message.get("event") == "initialized")
send("configurationDone")
thread = until(lambda message: message.get("event") == "stopped")["body"]["threadId"]
frame = ask("stackTrace", threadId=thread)["stackFrames"][0]["id"]
large = "é" * 500_000
echoed = ask("evaluate", expression=f"'{large}'", frameId=frame, context="clipboard")["result"]
host = ask("evaluate", expression="__import__('os').uname().nodename", frameId=frame)["result"]
print("stopped on", host, "whole" if large in echoed else "cut", flush=True)
sys.stdin.read()
ask("disconnect", terminateDebuggee=True)
