"""Writes the dashboards to grafana/dashboards/, or to the directory given."""

import sys
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as look
from panels import (
    RANGE,
    board,
    conflict_rate,
    counted,
    events,
    figure,
    graph,
    highest,
    quantile,
    quantiles,
    rate,
    series,
    total,
)


def coherence() -> dashboard.Dashboard:
    definition = (
        "Conflicts, as a share of the writes that were sent or refused as a conflict. "
        "It includes what observe mode let through."
    )
    drift = "Items that a write found changed around the gateway."
    merged = "Stale writes that went through with the other writers' changes kept."
    blind = "Refused calls repeated with a new if_match and no new read."
    in_doubt = highest("writes_in_doubt")
    return board(
        "coherence",
        "How often agents conflict, and what becomes of their writes.",
        figure(
            "Conflict rate",
            f"{definition} Over the whole period.",
            "percentunit",
            conflict_rate(over=RANGE),
            ("green", 0.1, "orange"),
        ),
        figure(
            "Conflicts refused",
            "Writes in this period that were refused as a conflict, and their authors told.",
            "short",
            total("conflicts_total", 'mode="enforce"') + " or vector(0)",
        ),
        figure(
            "Would have been refused",
            "Conflicts in this period that observe mode let through. Each may be a lost update.",
            "short",
            total("conflicts_total", 'mode="observe"') + " or vector(0)",
            ("text", 1, "orange"),
        ),
        figure("Merged", f"{merged} In this period.", "short", total("merges_total")),
        figure("Drift", drift, "short", total("drift_total"), ("green", 1, "orange")),
        figure(
            "Not applied",
            "Writes in this period that the store acknowledged, but did not hold afterwards.",
            "short",
            total("writes_total", 'outcome="not_applied"'),
            ("green", 1, "red"),
        ),
        figure(
            "In doubt now",
            "Writes that were sent and not answered, and still hold their lock.",
            "short",
            f"sum({in_doubt})",
            ("green", 1, "red"),
        ),
        figure(
            "Suspended now",
            "Principals that an operator has suspended, on all stores. The console names them.",
            "short",
            "max(coherence_suspended_principals)",
            ("text", 1, "orange"),
        ),
        graph(
            "Conflict rate by store",
            f"{definition} A gap is a time without writes.",
            "percentunit",
            {"{{store}}": conflict_rate("store")},
            width=24,
        ),
        events(
            "Conflicts by store",
            "Conflicts per second. The console on the admin port names the keys and principals.",
            "conflicts_total",
            "store",
        ),
        events("Conflicts by tool", "Conflicts per second.", "conflicts_total", "store, tool"),
        events(
            "Conflicts by reason",
            "stale: the item changed after the caller read it. exists, deleted, superseded: it was "
            "created, removed or replaced. backend: the store's own refusal. blind_retry: a "
            "refused call was repeated without a read.",
            "conflicts_total",
            "reason",
        ),
        events(
            "What observe mode would have refused",
            "Conflicts per second on stores in observe mode. These writes were sent.",
            "conflicts_total",
            "store, tool, reason",
            'mode="observe"',
        ),
        events("Outcomes", "Guarded writes per second, by outcome.", "writes_total", "outcome"),
        graph(
            "Time until visible",
            "From the store's acknowledgement until the read-back showed the write. "
            "It must stay below the pack's visible_within.",
            "s",
            quantiles("visible"),
        ),
        events("Drift by store", drift, "drift_total", "store"),
        graph(
            "Writes in doubt",
            "Unanswered writes that hold a lock. One can come and go between two scrapes; "
            "it then shows only under Outcomes, as unknown.",
            "short",
            {"{{store}}": in_doubt},
        ),
        events("Blind retries", blind, "blind_retries_total", "store"),
        events("Merges", merged, "merges_total", "store, tool"),
        events(
            "Writes without a precondition",
            "With enforce they were refused as precondition_required. With observe they were "
            "sent, and would have been refused.",
            "unread_writes_total",
            "store, mode",
        ),
        graph(
            "Reverted items",
            "Items that operators' reverts put back, or had to leave.",
            "short",
            {"{{store}} {{state}}": counted(series("reverted_items_total"), "store, state")},
        ).draw_style(look.GraphDrawStyle.BARS),
        graph(
            "Waiting for review",
            "Held writes that nobody has approved or rejected. `review list` shows them.",
            "short",
            {"{{store}}": highest("held_writes")},
        ),
        graph(
            "Oldest hold",
            "How long the oldest held write has waited. At holds.keep it is dropped.",
            "s",
            {"{{store}}": highest("oldest_hold_age_seconds")},
        ),
        events(
            "Writes held",
            "By the rule's place in the store's `review`, from 0. With observe they were sent.",
            "holds_total",
            "store, rule, mode",
        ),
        graph(
            "Items lost",
            "Items that vanished when most of a store did, and are not back.",
            "short",
            {"{{store}}": highest("items_lost")},
        ),
    )


def operations() -> dashboard.Dashboard:
    up = ("red", 1, "green")
    failing = rate("requests_total", 'status="server_error"')
    parts = {"gateway": "overhead", "lock": "lock_wait", "backend": "backend"}
    timed, groups = rate("request_seconds_count"), rate("group_size_count", by="store")
    return board(
        "operations",
        "Traffic, errors, health, and whether the gateway is the slow part.",
        figure(
            "Requests", "MCP requests per second, on all replicas.", "reqps", rate("requests_total")
        ),
        figure(
            "Server errors",
            "The share of requests that ended in an error of the gateway or a store. "
            "A refused write is an answer, and is not counted here.",
            "percentunit",
            f"{failing} / ({rate('requests_total')} > 0)",
            ("green", 0.01, "red"),
        ),
        figure(
            "Stores up",
            "Yes if every replica reaches every selected store.",
            "bool_yes_no",
            f"min({series('store_up')})",
            up,
        ),
        figure(
            "Ledger up",
            "Yes if the ledger lets every replica begin writes.",
            "bool_yes_no",
            f"min({series('ledger_up')})",
            up,
        ),
        figure(
            "Config accepted",
            "No if a replica refused its last reload, and serves an older configuration.",
            "bool_yes_no",
            "min(coherence_config_ok)",
            up,
        ),
        figure(
            "Tools withheld",
            "Tools hidden from callers, for a changed or unusable definition.",
            "short",
            f"sum({highest('tools_withheld')})",
            ("green", 1, "orange"),
        ),
        figure(
            "Outcomes not recorded",
            "Writes that have ended, and whose outcome the ledger has yet to take.",
            "short",
            f"sum({series('writes_unrecorded')})",
            ("green", 1, "red"),
        ),
        figure(
            "Failures to prune",
            "Times in this period that retention could not be applied to the ledger.",
            "short",
            f"round(sum(increase(coherence_prune_failures_total[{RANGE}])))",
            ("green", 1, "orange"),
        ),
        events("Traffic", "MCP requests per second, by method.", "requests_total", "method"),
        events(
            "Errors",
            "tool_error includes conflicts and other refusals. client_error and server_error "
            "are JSON-RPC errors. cancelled: the client went away.",
            "requests_total",
            "status",
            'status!="ok"',
        ),
        events(
            "Access refused",
            "Those refused before routing (unauthenticated, host, origin) show under All stores.",
            "access_denied_total",
            "reason",
        ),
        graph(
            "Where the time goes",
            "A request's mean time, in three parts that add up. gateway includes the ledger; "
            "backend includes the gateway's lookups and read-backs.",
            "s",
            {
                name: f"{rate(f'{part}_seconds_sum')} / ({timed} > 0)"
                for name, part in parts.items()
            },
            stacked=True,
        ),
        graph(
            "Each part's p99",
            "The 99th percentile of each part. That of lock is of the requests that take one.",
            "s",
            {name: quantile(0.99, part) for name, part in parts.items()},
        ),
        graph("Latency", "From a request's arrival to its answer.", "s", quantiles("request")),
        graph(
            "Store health",
            "The share of replicas that reach each store.",
            "percentunit",
            {"{{store}}": f"avg by (store) ({series('store_up')})"},
        ).max(1),
        graph(
            "Ledger health",
            "The share of replicas that the ledger lets begin writes.",
            "percentunit",
            {"{{store}}": f"avg by (store) ({series('ledger_up')})"},
        ).max(1),
        graph(
            "Journal reach",
            "The age of the oldest entry. It stops growing where ledger.retention cuts in.",
            "s",
            {"{{store}}": highest("journal_oldest_entry_age_seconds")},
        ),
        graph(
            "Writes in a group",
            "How many writes shared one lock, on average. It rises as writers queue.",
            "short",
            {"{{store}}": f"{rate('group_size_sum', by='store')} / ({groups} > 0)"},
        ),
        graph(
            "A group's wait",
            "How long the oldest write of a group waited for the lock.",
            "s",
            quantiles("group_wait"),
        ),
        graph(
            "Since the last scan",
            "The time since a scan last read all of a store. It should stay near history.scan.",
            "s",
            {"{{store}}": f"time() - ({highest('last_scan_timestamp_seconds')} > 0)"},
        ),
        graph(
            "Operators' actions",
            "Suspensions, reverts, reviews, reloads and the like. The journal says who.",
            "short",
            {"{{action}}": counted("coherence_actions_total", "action")},
            width=24,
        ).draw_style(look.GraphDrawStyle.BARS),
    )


def main() -> None:
    directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for build in (coherence, operations):
        text = JSONEncoder(sort_keys=True, indent=2).encode(build().build())
        (directory / f"{build.__name__}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
