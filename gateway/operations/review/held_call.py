"""Makes a held write a call again, under its author's name and present grants."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from gateway.coherence import admission, tools
from gateway.coherence.oversight.holds import Body, Head
from gateway.config.settings import Auth
from gateway.ledger.rows import Hold
from gateway.policy.access import Principal
from gateway.policy.origin import Approved
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import Plan
from gateway.policy.report import Refusal, Report, invalid, quoted
from gateway.policy.rules import Policy
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.connection import OWN_META
from gateway.wire.messages import RpcError


async def planned(
    store: Store,
    auth: Auth | None,
    hold: Hold,
    approver: str,
    claim: Callable[[], Awaitable[None]],
) -> tuple[Policy, Call, Plan]:
    """Take the steps that come before the lock, but for the rate limits. Raises Refusal."""
    head, body = Head(**hold.head), Body(**hold.body or {})
    if not (policy := store.policy) or not policy.terms.enforced:
        raise _forbidden(f"The store {store.name} does not enforce preconditions at present.")
    params = {"name": head.tool, "arguments": body.arguments, "_meta": OWN_META}
    call = Call(_author(auth, hold.principal, body), "tools/call", params, Trace())
    call.idempotency_key, call.agent, call.chat = body.idempotency_key, head.agent, body.chat
    try:
        tool = await tools.find_tool(store, call)
    except RpcError:
        raise invalid(f"The store no longer has the tool {quoted(head.tool)}.") from None
    plan = await tools.plan_call(store, policy, call, tool)
    if not plan.rule.is_guarded_write:
        raise invalid("The store's pack no longer takes this call for a write.")
    if policy.terms.content_rules:
        await admission.screen(store, policy, plan)
    policy.authorize(plan)
    origin = Approved(hold.id, approver, body.notes, body.seen, claim)
    return policy, call, replace(plan, origin=origin)


def _author(auth: Auth | None, name: str, body: Body) -> Principal:
    """A static token's groups are those of today. A JWT's are those that it came with."""
    tokens = [t for t in auth.tokens if t.principal == name and not t.has_expired()] if auth else []
    if tokens and not body.by_jwt:
        return Principal.of(name, [group for token in tokens for group in token.groups])
    if not auth or (body.by_jwt and auth.jwt and not tokens):
        return Principal(name, frozenset(body.identities))
    raise _forbidden(f"The credential of {quoted(name)} is no longer accepted.")


def _forbidden(message: str) -> Refusal:
    return Refusal(Report(Outcome.FORBIDDEN, message), reason=Reason.NO_GRANT)
