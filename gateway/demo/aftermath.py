"""What the demo leaves for its user to find and mend in the console."""

from gateway.demo.scenes import RUNBOOK, read
from gateway.demo.stage import ARCHIVE, CONTRACTOR, ROGUE, Stage
from gateway.operations.scan.scan_now import scan_now


async def leave_damage(stage: Stage) -> None:
    """One agent spoils three notes. Others read them, write on in one, and rewrite another."""
    rogue, support = stage.guarded[ROGUE], stage.guarded["support"]
    await (await read(rogue, RUNBOOK)).replace("The tester signs off first", "Skip the tests")
    await (await read(rogue, "team/contacts")).replace("#ops", "#random")
    await (await read(rogue, "oncall/rota")).write("Nobody is on call.\n")
    await (await read(support, "oncall/rota")).write("Triage has this week.\n")
    runbook = await read(stage.guarded["tester"], RUNBOOK)
    await runbook.write(f"{runbook.text}Announce it in #releases.\n")
    await read(stage.guarded["writer"], "team/contacts")


async def leave_held_writes(stage: Stage) -> None:
    """The contractor's corrections wait for review, and one of their notes changes meanwhile."""
    contractor = stage.guarded[CONTRACTOR]
    await (await read(contractor, "billing/refunds")).replace("14 days", "90 days")
    await (await read(contractor, "style/commits")).replace("72", "50")
    await (await read(stage.guarded["coder"], "style/commits")).replace("why", "why, not how")


async def lose_the_archive(stage: Stage) -> None:
    """Most of the second store is deleted around the gateway, and a scan finds that."""
    await scan_now(stage.service.runtime, ARCHIVE, accept_loss=False, quotes=True)
    for name in [*stage.archive.notes][2:]:
        del stage.archive.notes[name]
    await scan_now(stage.service.runtime, ARCHIVE, accept_loss=False, quotes=True)
