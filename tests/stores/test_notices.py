from gateway.stores import notices
from tests.operations.review.kit import notices as heard
from tests.stores.scan.scanning import scanned


async def test_each_caller_hears_a_notice_for_everyone_once_on_any_replica(
    serve, backend, any_ledger
):
    store = backend.store(history={"reads": "1d"})
    one = await serve(store, ledger=any_ledger)
    two = await serve(store, ledger=any_ledger) if any_ledger else one
    mailbox = one.service.runtime.stores["team"].mailbox
    assert await heard(two.alice) == []
    await mailbox.tell_everyone("loss", "Most is gone.")
    await notices.until_seen()
    told = [await heard(each) for each in (two.alice, one.alice, two.alice, one.bob)]
    assert told == [["Most is gone."], [], [], ["Most is gone."]]
    await mailbox.withdraw("loss")
    assert await heard(one.carol) == []


async def test_each_agent_hears_once_that_a_scan_found_most_items_gone(serve, backend):
    backend.notes.update({f"salary {n}": "text" for n in range(30)})
    gateway = await serve(backend.store(history={"scan": "1h"}))
    await scanned(gateway)
    backend.notes.clear()
    await scanned(gateway)
    await notices.until_seen()
    [first], again, [other] = [await heard(gateway.agent(n)) for n in ("alice", "alice", "bob")]
    assert "lost 30 of its 30 items" in first and "revert team --all --at" in first
    assert "salary" not in first and (again, other) == ([], first)
