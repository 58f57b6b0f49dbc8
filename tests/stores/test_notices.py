from gateway.stores import notices
from tests.operations.review.kit import notices as heard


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
