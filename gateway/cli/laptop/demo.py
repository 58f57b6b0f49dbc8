"""Race eight agents on a small memory server; show a merge, a conflict and a revert; then serve."""

import argparse
import signal
import textwrap

from gateway.admin.rights import sign_in_link
from gateway.demo import aftermath, scenes
from gateway.demo.scenes import FACTS, RUNBOOK
from gateway.demo.stage import AGENTS, ARCHIVE, CONTRACTOR, ROGUE, STORE, Stage, stage
from gateway.service.serving import on_signal
from gateway.tasks import Tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--exit", action="store_true", help="stop instead of serving")
    usual = "0 for any; by default {}, or any if that is taken".format
    parser.add_argument("--port", type=_port, help=f"for MCP; {usual(8080)}")
    parser.add_argument("--admin-port", type=_port, help=f"for the console; {usual(9464)}")


def _port(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 5 and int(text) < 2**16):
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)


async def run(args: argparse.Namespace) -> int:
    async with stage(args.port, args.admin_port) as demo:
        await _show_race(demo)
        told = await scenes.merge(demo)
        _show(
            "2. A merge. Two agents edit different lines, from one read. The second is told:", told
        )
        _show("The note has both edits:", demo.notes.notes[RUNBOOK])
        told = await scenes.conflict(demo)
        _show("3. A conflict. Both edit the same line. The second is told:", told)
        await _show_revert(demo)
        if not args.exit:
            stop, background = on_signal(signal.SIGINT, signal.SIGTERM), Tasks()
            try:
                await aftermath.leave_damage(demo)
                await aftermath.leave_held_writes(demo)
                await aftermath.lose_the_archive(demo)
                scenes.keep_busy(demo, background)
                _show_how_to_connect(demo)
                await stop.wait()
            finally:
                await background.finish(0)
    return 0


async def _show_race(demo: Stage) -> None:
    print(
        f"1. A race. {len(AGENTS)} agents each add {FACTS} facts to one note: "
        "read it, write it back.\n"
    )
    row = "  {:21}{:>13}{:>7}{:>9}{:>16}".format
    print(row("", "acknowledged", "kept", "merged", "conflicts told"))
    guarded = [demo.guarded[name] for name in AGENTS]
    for label, clients in (("directly", demo.direct), ("through the gateway", guarded)):
        print(row(label, *await scenes.race(clients, demo.notes)), flush=True)


async def _show_revert(demo: Stage) -> None:
    await scenes.damage(demo)
    items = await scenes.undo_damage(demo)
    _show(
        f"4. A revert. {ROGUE} spoils a line and deletes a note, and the reviewer then edits "
        f"another line.\n   `revert {STORE} --principal {ROGUE} --since 1h` gives:",
        "\n".join(
            f"{item['state']} {item['key']}\n{textwrap.indent(item.get('changes', ''), '  ')}"
            for item in items
        ),
    )
    _show("The damage is undone, and the reviewer's edit stays:", demo.notes.notes[RUNBOOK])


def _show(heading: str, text: str) -> None:
    print(f"\n{heading}\n")
    for line in text.splitlines():
        print(textwrap.fill(line, 96, initial_indent="  ", subsequent_indent="  "), flush=True)


def _show_how_to_connect(demo: Stage) -> None:
    url = f"{demo.service.front.url}/mcp"
    print(
        f"""
The gateway keeps serving, and a few agents keep racing. Ctrl-C stops it.

  Console  {sign_in_link(demo.service.admin.url, demo.service.key)}
  MCP      {url}

In the console there is work to do:

  {ROGUE} has spoiled notes again. Open it under Principals, suspend it, and revert it.
  Two writes of the {CONTRACTOR} wait under Review.
  The store {ARCHIVE} has lost most of its notes. Bring them back.

In another terminal, try:

  coherence-gateway history -c {demo.config} {STORE} {RUNBOOK} --diff

To connect a client, add this to its MCP settings:

  {{"mcpServers": {{"{STORE}": {{"type": "http", "url": "{url}",
    "headers": {{"Authorization": "Bearer {demo.your_token}"}}}}}}}}""",
        flush=True,
    )
