"""Binds a backend's `requestState` to one caller, since the backend sees all callers as one."""

import hmac

from gateway.policy.access import Principal
from gateway.stores.store import Store
from gateway.wire.jsontext import Json, dumps
from gateway.wire.messages import INVALID_PARAMS, UNAVAILABLE, RpcError

_FIELD = "requestState"


def _sealed(store: Store, principal: Principal, state: object) -> str:
    if store.secret is None:
        raise RpcError(UNAVAILABLE, "The gateway's ledger cannot be reached. Try again later.")
    mac = hmac.digest(store.secret, dumps([principal.name, state]), "sha256")
    return f"{mac[:16].hex()}.{state}"


def seal(store: Store, principal: Principal, result: Json) -> Json:
    if result.get("resultType") != "input_required" or not isinstance(result.get(_FIELD), str):
        return result
    return {**result, _FIELD: _sealed(store, principal, result[_FIELD])}


def unseal(store: Store, principal: Principal, params: Json) -> Json:
    if (given := params.get(_FIELD)) is None:
        return params
    state = given.partition(".")[2] if isinstance(given, str) else None
    if not hmac.compare_digest(dumps(given), dumps(_sealed(store, principal, state))):
        message = (
            "This requestState was not given to this caller; make the request again without it."
        )
        raise RpcError(INVALID_PARAMS, message)
    return {**params, _FIELD: state}
