"""What `forget` says of held writes, and of what it does not reach."""

from argparse import ArgumentParser

from gateway.cli.repair import forget
from tests.ledger.test_oversight import hold


async def test_it_names_the_held_writes_that_go_and_says_that_exports_stay(serve, backend, capsys):
    gateway = await serve(backend.store(history={}))
    ledger, parser = gateway.service.runtime.ledger, ArgumentParser()
    await ledger.hold(held := hold("1", text="the PIN"), 1, None)
    forget.add_arguments(parser)
    arguments = ["-c", str(gateway.config), "team", "--match", "PIN", "--yes"]
    assert await forget.run(parser.parse_args(arguments)) == 0
    said = capsys.readouterr().out
    assert f"never sent:\n  {held.id}\n" in said and "does not reach exports" in said
    assert await ledger.holds() == []
