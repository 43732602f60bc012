"""The QuotaPolicy CRD. Its status is a subresource, so `serve` needs no right to edit a policy."""

from collections.abc import Sequence
from typing import get_args

from quotagate.api.crd_schema import STRING, about, amounts, column, definition, fields
from quotagate.api.policies.policy import MOST_WINDOWS, WHEN_SPENT
from quotagate.kube.objects import Json
from quotagate.kube.resources import QUOTA_POLICIES
from quotagate.policies.model import Period, State

_INHERITED = "The quotas below inherit it, unless they set their own."


def _choice(values: Sequence[str], description: str) -> Json:
    return about(STRING | {"enum": list(values)}, description)


def _list(items: Json, description: str) -> Json:
    return {"type": "array", "items": items, "description": description}


_BUDGET = fields(
    period=_choice(get_args(Period), "It renews at 00:00 UTC: daily, on Monday, or on the 1st."),
    hours=amounts("Hours of cores, bytes or devices, by resource or flavor."),
    whenSpent=_choice(
        WHEN_SPENT,
        "StopBorrowing, the default, starts nothing above the quota's min. Stop starts nothing. "
        "Both apply only to pods that ask for the spent resource, and neither evicts.",
    ),
) | {"required": ["period", "hours"]}

_MEMBERS = fields(
    by=about(STRING, "`namespace`, or the key of a pod label. A pod's author chooses its labels."),
    max=amounts("The most that each member may hold."),
) | {"required": ["by"]}

_IDLE = fields(
    after=about(STRING, "For how long all its GPUs must have been idle, such as 30m."),
    below=about(
        {"type": "number", "minimum": 0, "maximum": 100},
        "A GPU is idle below this utilisation, in percent. The default is 5. With 0, none is.",
    ),
) | {"required": ["after"]}

_WINDOW = fields(
    min=amounts("The quota's min while it is open, up to its own max and its parent's min."),
    schedule=about(STRING, "When it opens, as five cron fields, such as `0 18 * * FRI`."),
    duration=about(STRING, "With a schedule: how long it stays open, such as 62h."),
    timeZone=about(STRING, "Such as Europe/Berlin. For the schedule, and times with no offset."),
    leadTime=about(
        STRING,
        "How long before it opens the room is taken back. The default is the reclaim deadline "
        "plus 1m, or the reclaim delay plus 5m, and the longest minimum run time of any quota.",
    ),
    to=about(STRING, "When it closes. With a schedule it is optional, and ends the series."),
    **{
        "from": about(
            STRING,
            "When it opens, such as 2027-01-08T18:00:00Z. With a schedule it is optional, and "
            "starts the series.",
        )
    },
) | {"required": ["min"]}

_SPEC = fields(
    state=_choice(
        get_args(State), "Open is the default. Paused starts nothing new. Draining also evicts."
    ),
    lendingLimit=amounts("The most of its min that others may borrow. The rest is kept free."),
    budget=about(_BUDGET, "How many resource-hours the quota may use in each period."),
    members=about(_MEMBERS, "Users or namespaces, which take turns among equal priorities."),
    maxRunTime=about(
        STRING,
        "How long a workload may run, such as 8h. It may state less with the annotation "
        f"quotagate.io/max-run-time. {_INHERITED}",
    ),
    reclaimDelay=about(STRING, f"How long it waits before it takes its room back. {_INHERITED}"),
    minRunTime=about(STRING, f"How long its pods run before they may be evicted. {_INHERITED}"),
    keepBudgets=about(
        {"type": "boolean"},
        "Whether its pods' PodDisruptionBudgets hold even at another quota's reclaim deadline. "
        f"It can then keep what it has borrowed. {_INHERITED}",
    ),
    idle=about(
        _IDLE,
        "A workload whose GPUs are idle gets an event, and is stopped if that lets a waiting one "
        f"start. It needs serve's --prometheus-url. {_INHERITED}",
    ),
    priority=about(
        {"type": "integer", "format": "int32"},
        "If the mins of it and its siblings do not fit, as when nodes are out, those of the lowest "
        "priority shrink first. The default is 0.",
    ),
    windows=_list(
        _WINDOW,
        "Times when the quota has another min. That min comes before its siblings', and is not "
        "lent. Two windows that name one resource may not overlap.",
    )
    | {"maxItems": MOST_WINDOWS},
)

_CONDITION = fields(
    **dict.fromkeys(("type", "status", "reason", "message", "lastTransitionTime"), STRING)
) | {"required": ["type", "status"]}

_USED = fields(
    since=about(STRING, "When this period began."),
    renews=about(STRING, "When it ends."),
    usedHours=about(
        {"type": "object", "additionalProperties": {"type": "number"}},
        "By resource, as of when usedPercent last changed.",
    ),
    usedPercent=about({"type": "integer"}, "Of the resource that is closest to its limit."),
)

_STATUS = fields(
    observedGeneration=about({"type": "integer"}, "The generation that this status is about."),
    conditions=_list(
        _CONDITION,
        "Ready is False if something is wrong with the policy. UsageKnown is False if usage "
        "records that its budget needs are missing. UtilisationKnown is False if `idle` lacks "
        "figures from Prometheus.",
    ),
    budget=about(_USED, "How much of the budget is used."),
    window=about(
        fields(**{"from": about(STRING, "When it opens."), "to": about(STRING, "When it closes.")}),
        "The window that is open, or the next one.",
    ),
)

_ABOUT = (
    "Budgets, limits and times for the ElasticQuota that has the same namespace and name. "
    "Amounts and state cover that quota and all below it."
)

POLICY_CRD = definition(
    QUOTA_POLICIES,
    ["qp"],
    about(
        fields(
            spec=about(_SPEC, "Each field is optional."),
            status=about(_STATUS, "Written by quotagate."),
        ),
        _ABOUT,
    ),
    [
        column("State", ".spec.state"),
        column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        column("Budget %", ".status.budget.usedPercent", "integer"),
        column("Renews", ".status.budget.renews"),
        column("Window", ".status.window.from"),
    ],
    status_subresource=True,
)
