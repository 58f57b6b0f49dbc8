"""A script round a server. Usage: LOG SERVER. It logs calls, and loses the reply to a STALL."""

import json
import subprocess
import sys
import threading

server = subprocess.Popen(sys.argv[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
stalled = set()


def replies():
    for line in server.stdout:
        if json.loads(line).get("id") not in stalled:
            sys.stdout.buffer.write(line)
            sys.stdout.flush()


threading.Thread(target=replies, daemon=True).start()
for line in sys.stdin.buffer:
    if b"STALL" in line:
        stalled.add(json.loads(line)["id"])
        with open(sys.argv[1], "ab") as log:
            log.write(line)
    server.stdin.write(line)
server.stdin.close()
server.wait()
