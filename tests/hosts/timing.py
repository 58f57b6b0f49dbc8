"""What a hook and an idle `watch` cost. Run it on Linux: python -m tests.hosts.timing"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("coherence-gateway")
FILES, LINES, ROUNDS, IDLE_SECONDS = 200, 200, 20, 15


def main(home):
    def command(*words, given=""):
        env = {"HOME": str(home), "COHERENCE_STATE_DIR": str(home / "state")}
        options = {"env": env, "input": given, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run([PROGRAM, *words], check=True, **options).stdout

    def hook(name, event, tool, file, response=None, **given):
        fields = {"session_id": "s", "hook_event_name": event, "tool_name": tool}
        fields |= {"tool_input": {"file_path": str(file), **given}, "tool_response": response}
        began = time.perf_counter()
        assert command("hook", "claude-code", given=json.dumps(fields)) == ""
        times.setdefault(name, []).append((time.perf_counter() - began) * 1000)

    def cpu_seconds(pid):
        """Of the gateway and its server, over all their threads."""
        pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        threads = (each for one in pids for each in Path(f"/proc/{one}/task").glob("*/schedstat"))
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    times, text = (
        {},
        "".join(f"- A fact that is worth keeping, number {n}.\n" for n in range(LINES)),
    )
    (folder := home / "memory").mkdir()
    for number in range(FILES):
        (file := folder / f"{number}.md").write_text(text)
    command("watch", folder)
    try:
        for number in range(ROUNDS):
            old, text = text, f"{text}- Round {number}.\n"
            hook("not watched", "PreToolUse", "Write", home / "code.py", content=text)
            hook("after a read", "PostToolUse", "Read", file, {"file": {"content": old}})
            hook("before a write", "PreToolUse", "Write", file, content=text)
            file.write_text(text)
            hook("after a write", "PostToolUse", "Write", file, {"originalFile": old}, content=text)
        for name, each in times.items():
            print(f"{name}: median {statistics.median(each):.0f} ms, slowest {max(each):.0f} ms")
        time.sleep(3)
        pid = json.loads(command("status", "--json"))[0]["pid"]
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        print(f"idle: {(cpu_seconds(pid) - before) / IDLE_SECONDS:.2%} of a core")
    finally:
        command("stop")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
