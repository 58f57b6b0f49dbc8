"""Runs a script as a host would: its installed hooks get the JSON that the real host sends.

It refuses nothing by itself, so the hooks alone must.
"""

import json
import re
import uuid

from gateway.laptop.hooks import entry
from gateway.laptop.hooks.hosts import HOOKED
from tests.hosts.cases import FINISH
from tests.hosts.model import DONE, Use
from tests.support.processes import run


class Imitation:
    def __init__(self, name, home, project):
        self.name, self.project, self.claude = name, project, name == "claude-code"
        self.settings = home / (".claude" if self.claude else ".gemini") / "settings.json"
        self.before, self.after = (
            ("PreToolUse", "PostToolUse") if self.claude else ("BeforeTool", "AfterTool")
        )
        self.who = {"session_id": "a-chat"}
        self.by_command = False  # A process for each hook costs a tenth of a second.
        self.while_asking = None  # a function that runs once, between a check and its write

    async def chat(self, *script):
        self.who = {"session_id": str(uuid.uuid4())}
        await self.fire("SessionStart", source="startup")
        for step in script:
            if step is DONE or step is FINISH:
                self.who.pop("agent_id", None)
            elif not isinstance(step, Use):
                step()
            elif step.tool in ("Agent", "invoke_agent"):
                self.who |= {"agent_id": "a9f12af2237fb5475"} if self.claude else {}
                step.told = "Done."
            else:
                await self.use(step)

    async def use(self, step):
        call = {"tool_name": step.tool, "tool_input": step.arguments}
        said = await self.fire(self.before, **call)
        said = said.get("hookSpecificOutput", {}) if self.claude else said
        if said.get("permissionDecision" if self.claude else "decision") == "deny":
            step.told = said["permissionDecisionReason" if self.claude else "reason"]
            return step.told
        if self.while_asking and "ead" not in step.tool:
            meanwhile, self.while_asking = self.while_asking, None
            await meanwhile()
        said = await self.fire(self.after, **call, tool_response=self._act(step.arguments))
        step.told = said.get("hookSpecificOutput", {}).get("additionalContext", "")
        return step.told

    def _act(self, given):
        file = self.project / given["file_path"]
        old = file.read_text() if file.exists() else None
        if "content" in given:
            new, response = given["content"], {"type": "update", "content": given["content"]}
        elif "old_string" in given:
            new = old.replace(given["old_string"], given["new_string"], 1)
            response = {"oldString": given["old_string"], "newString": given["new_string"]}
        else:
            shown = old.removeprefix("\ufeff")
            shown = shown.partition("\n")[0] if len(given) > 1 else shown
            claudes = {"type": "text", "file": {"filePath": str(file), "content": shown}}
            return claudes if self.claude else {"llmContent": shown, "returnDisplay": ""}
        file.write_text(new, newline="\r\n" if old and b"\r\n" in file.read_bytes() else "\n")
        if self.claude:
            return response | {"filePath": str(file), "originalFile": old}
        display = {"filePath": str(file), "originalContent": old or "", "newContent": new}
        return {"llmContent": "Successfully modified file.", "returnDisplay": display}

    async def fire(self, name, **fields):
        event = self.who | {"cwd": str(self.project), "hook_event_name": name} | fields
        hooks = json.loads(self.settings.read_text())["hooks"] if self.settings.exists() else {}
        for group in hooks.get(name, ()):
            if re.search(group.get("matcher", ""), fields.get("tool_name", "")):
                if not self.by_command:
                    return entry.handle(HOOKED[self.name], json.dumps(event).encode()) or {}
                done = await run("sh", "-c", group["hooks"][0]["command"], stdin=json.dumps(event))
                assert (done.returncode, done.stderr) == (0, "")
                return json.loads(done.stdout or "{}")
        return {}
