"""What operators do to a gateway: each action is journalled, and counted."""

import logging
import os
import pwd
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from gateway.ledger.base import Closing, LedgerDown, new_id
from gateway.ledger.journal import Query, Reader
from gateway.ledger.rows import NO_STORE, Entry
from gateway.policy.outcome import Event
from gateway.stores.runtime import Runtime
from gateway.wire.jsontext import Json

log = logging.getLogger(__name__)


def system_operator() -> str:
    """The name in the journal of the system user who runs this process."""
    try:
        return f"system:{pwd.getpwuid(os.geteuid()).pw_name}"
    except KeyError:  # A container may run under a number that has no name.
        return f"system:{os.geteuid()}"


async def record(
    runtime: Runtime,
    event: Event,
    principal: str | None,
    *,
    store: str = NO_STORE,
    subject: str | None = None,
    count: int | None = None,
    **fields: Any,
) -> None:
    """The action has happened, so a ledger that is down is logged and raises nothing."""
    runtime.metrics.actions.labels(event).inc()
    entry = Entry(new_id(), store, principal, None, event, [], subject=subject, touched=count)
    try:
        await runtime.ledger.append(store, Closing(replace(entry, **fields), "actions"))
    except LedgerDown as error:
        log.warning("an action (%s) is not on record, as the ledger %s", event, error)


async def suspend(runtime: Runtime, operator: str, principal: str, suspended: bool) -> Json:
    """Or resume. Any name will do, since a JWT's is in no file; `known` helps to catch a typo."""
    ledger, event = runtime.ledger, Event.SUSPENDED if suspended else Event.RESUMED
    was = principal in await ledger.suspended()
    entry = Entry(new_id(), NO_STORE, operator, None, event, [], subject=principal)
    await ledger.suspend(principal, suspended, entry)
    runtime.metrics.actions.labels(event).inc()
    await runtime.learn_suspensions()
    auth = runtime.config.settings.auth
    known = bool(auth and any(token.principal == principal for token in auth.tokens))
    if not known:
        async with aclosing(Reader(ledger, Query(principal=principal)).entries()) as found:
            known = await anext(found, None) is not None
    return {"principal": principal, "suspended": suspended, "was": was, "known": known}
