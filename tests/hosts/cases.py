"""Ways to lose a line in a plain file. Real hosts run them, and so do imitations of their hooks."""

import json

from tests.hosts.model import DONE, Use
from tests.support.processes import cli

START = "# Notes\n\nfirst\nsecond\nthird\n"
THEIRS = "added by another\n"
# Put together here, so that no scanner takes this file for one with a key in it.
KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "MIIEow" * 12 + "\n"


class Tools:
    """A host's own file tools, as steps of a model's script."""

    def __init__(self, host):
        self.claude = host.name == "claude-code"
        self.loaded = "CLAUDE.md" if self.claude else "GEMINI.md"

    def _use(self, names, file, **arguments):
        path = str(file) if self.claude else file.name  # Gemini's may be relative.
        return Use(names[not self.claude], {"file_path": path, **arguments})

    def read(self, file, part=False):
        lines = {"limit": 1} if self.claude else {"start_line": 1, "end_line": 1}
        return self._use(("Read", "read_file"), file, **lines if part else {})

    def write(self, file, text):
        return self._use(("Write", "write_file"), file, content=text)

    def edit(self, file, old, new):
        more = {} if self.claude else {"instruction": "Change it."}
        return self._use(("Edit", "replace"), file, old_string=old, new_string=new, **more)

    def in_sub_agent(self, *steps):
        if self.claude:
            task = {"description": "Note", "prompt": "Go.", "subagent_type": "general-purpose"}
            return Use("Agent", task), *steps, DONE
        return Use("invoke_agent", {"agent_name": "generalist", "prompt": "Go."}), *steps, FINISH


FINISH = Use("complete_task", {"result": {"response": "Done."}})


def append(file, text=THEIRS):
    return lambda: file.write_bytes(file.read_bytes() + text.encode())


async def watch(host, *paths):
    for command in (("watch", *paths), ("hook", "install", host.name, "--yes")):
        done = await cli(*command, cwd=host.project)
        assert done.returncode == 0, done.stderr


async def no_stale_write_loses_a_line(host, guarded=True):
    """Return the names of the cases in which another's line was lost."""
    tools, mine = Tools(host), START + "mine\n"
    names = (tools.loaded, "stale.md", "partial.md", "edited.md", "shared.md", "unread.md")
    loaded, stale, partial, edited, shared, unread = files = [host.project / n for n in names]
    for file in files:
        file.write_text(START)
    edited.write_bytes(b"\xef\xbb\xbf" + START.replace("\n", "\r\n").encode())
    if guarded:
        await watch(host, host.project)
    writes = {file: tools.write(file, mine) for file in files}
    again = tools.write(loaded, START + THEIRS + "mine\n")
    delegated = tools.in_sub_agent(tools.read(shared), tools.write(shared, START + THEIRS))
    await host.chat(
        *(append(loaded), writes[loaded]),
        *(tools.read(stale), append(stale), writes[stale]),
        *(tools.read(partial), append(partial), tools.read(partial, part=True), writes[partial]),
        *(tools.read(edited), append(edited, THEIRS.replace("\n", "\r\n"))),
        *(tools.edit(edited, "first", "1st"), writes[edited]),
        *(tools.read(shared), *delegated, writes[shared]),
        *(append(unread), writes[unread]),
        *((tools.read(loaded), again) if guarded else ()),
    )
    assert "Done." in delegated[0].told, delegated[0].told
    if guarded:
        assert loaded.read_text() == START + THEIRS + "mine\n", again.told
        assert "1st" in edited.read_text()
        for file in (loaded, partial, edited):  # The host itself may refuse the others first.
            assert "[coherence-gateway] conflict" in writes[file].told, writes[file].told
            assert f"+{THEIRS.strip()}" in writes[file].told
    return [file.name for file in files if THEIRS.strip() not in file.read_text()]


async def one_revert_undoes_one_chat(host):
    tools, project = Tools(host), host.project
    whole, part, new = (project / name for name in (tools.loaded, "part.md", "new.md"))
    whole.write_text(START)
    part.write_text(START)
    await watch(host, project)
    secret = tools.edit(part, "third", KEY)
    await host.chat(
        tools.write(whole, START.replace("second\n", "") + "a bad rule\n"),
        *(tools.read(part), append(part, "typed by hand\n"), tools.edit(part, "first", "wrong")),
        *(secret, tools.write(new, "made up\n")),
        lambda: whole.write_text("by hand too\n" + whole.read_text()),
    )
    assert "private_key" in secret.told and "PRIVATE" not in part.read_text()
    await host.chat(tools.read(part), tools.edit(part, "third", "another chat's"))

    journal = (await cli("journal", "--format", "jsonl", "--key", new)).stdout
    ((author, chat),) = {(e["principal"], e["chat"]) for e in map(json.loads, journal.splitlines())}
    assert author == host.name
    done = await cli("revert", "files", "--chat", chat, "--yes", cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    assert whole.read_text() == "by hand too\n" + START
    assert part.read_text() == START.replace("third", "another chat's") + "typed by hand\n"
    assert not new.exists()
