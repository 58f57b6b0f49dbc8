"""The kinds of query and panel that the dashboards are made of."""

from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model

from gateway.policy.outcome import SENT

_Panel = TypeVar("_Panel", stat.Panel, timeseries.Panel)

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "coherence-gateway"
SENT_OR_CONFLICT = f'outcome=~"{"|".join((*SENT, "conflict"))}"'
RANGE = "$__range"


def series(metric: str, *matchers: str) -> str:
    labels = ", ".join(('store=~"$store"', *matchers))
    return f"coherence_{metric}{{{labels}}}"


def rate(metric: str, *matchers: str, by: str = "", over: str = "$__rate_interval") -> str:
    """Each replica counts its own events, so counters are summed."""
    return f"sum{f' by ({by}) ' if by else ''}(rate({series(metric, *matchers)}[{over}]))"


def highest(gauge: str) -> str:
    """Every replica reports the whole ledger's figure, so such gauges are not summed."""
    return f"max by (store) ({series(gauge)})"


def total(metric: str, *matchers: str) -> str:
    return f"round(sum(increase({series(metric, *matchers)}[{RANGE}])))"


def occurring(metric: str, *matchers: str, by: str) -> str:
    """Every series exists from the start. Those at zero throughout would bury the legend."""
    seen = f"sum by ({by}) (increase({series(metric, *matchers)}[{RANGE}] @ end())) > 0"
    return f"{rate(metric, *matchers, by=by)} and {seen}"


def counted(selector: str, by: str) -> str:
    """For what is rare, where a rate per second would read as nothing."""
    return f"round(sum by ({by}) (increase({selector}[$__rate_interval]))) > 0"


def conflict_rate(by: str = "", over: str = "$__rate_interval") -> str:
    writes = rate("writes_total", SENT_OR_CONFLICT, by=by, over=over)
    return f"{rate('conflicts_total', by=by, over=over)} / ({writes} > 0)"


def quantile(share: float, histogram: str, by: str = "le") -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_seconds_bucket', by=by)})"


def quantiles(histogram: str) -> dict[str, str]:
    return {f"p{n}": quantile(n / 100, histogram) for n in (50, 95, 99)}


def described(panel: _Panel, title: str, about: str, unit: str, width: int) -> _Panel:
    return panel.title(title).description(about).datasource(SOURCE).unit(unit).span(width).min(0)


def query(expression: str, index: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).ref_id(chr(ord("A") + index)).datasource(SOURCE)


def figure(
    title: str,
    about: str,
    unit: str,
    expression: str,
    colours: tuple[str, float, str] | None = None,
) -> stat.Panel:
    """`colours` are the colour below a value, that value, and the colour from there on."""
    steps = [model.Threshold(color=colours[0] if colours else "text")]
    if colours:
        steps.append(model.Threshold(value=colours[1], color=colours[2]))
    return (
        described(stat.Panel(), title, about, unit, 3)
        .height(4)
        .no_value("-")
        .graph_mode(look.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(query(expression).instant())
    )


def graph(
    title: str, about: str, unit: str, lines: dict[str, str], width: int = 8, stacked: bool = False
) -> timeseries.Panel:
    """`lines` has an expression for each legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(look.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(look.TooltipDisplayMode.MULTI)
    stacking = look.StackingMode.NORMAL if stacked else look.StackingMode.NONE
    panel = (
        described(timeseries.Panel(), title, about, unit, width)
        .height(8)
        .fill_opacity(35 if stacked else 8)
        .stacking(common.StackingConfig().mode(stacking))
        .legend(legend.placement(look.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(look.SortOrder.DESCENDING))
    )
    for index, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, index).legend_format(name).range())
    return panel


def events(title: str, about: str, metric: str, by: str, *matchers: str) -> timeseries.Panel:
    legend = " ".join(f"{{{{{label}}}}}" for label in by.split(", "))
    lines = {legend: occurring(metric, *matchers, by=by)}
    return graph(title, about, "ops", lines, stacked=True).no_value("None in this period")


def board(name: str, about: str, *panels: stat.Panel | timeseries.Panel) -> dashboard.Dashboard:
    stores = (
        dashboard.QueryVariable("store")
        .label("Store")
        .datasource(SOURCE)
        .query("label_values(coherence_store_up, store)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # also the requests that reached no store
        .current(model.VariableOption(text="All", value="$__all"))
    )
    others = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(f"{TAG}: {name}")
        .uid(f"{TAG}-{name}")
        .description(about)
        .tags([TAG])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags([TAG]).include_vars(True).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(stores)
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built
