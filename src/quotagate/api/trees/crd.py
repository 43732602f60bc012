"""The QuotaTree CRD. `kubectl explain` teaches from these descriptions."""

from quotagate.api.crd_schema import STRING, about, column, definition, fields
from quotagate.api.policies.crd import POLICY_CRD
from quotagate.api.trees.reading import MOST_WEIGHT
from quotagate.kube.objects import Json
from quotagate.kube.resources import QUOTA_TREES

_POLICY = POLICY_CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
_NAMES = {"type": "array", "items": STRING}
_KEYS = "A key is a resource, such as nvidia.com/gpu, or the name of a Flavor."


def _amounts(description: str) -> Json:
    """Of any type, so that 0.5 needs no quotes, and a key with no value reaches the webhook."""
    anything = {"x-kubernetes-preserve-unknown-fields": True, "nullable": True}
    return {"type": "object", "additionalProperties": anything, "description": description}


_QUOTA = fields(
    parent=about(STRING, "Another quota of this tree. Its children share what it gets."),
    namespaces=about(
        _NAMES,
        "The namespaces whose pods it takes. By default, a quota with no children takes the "
        "namespace of its own name.",
    ),
    allowedNamespaces=about(
        _NAMES, "Other namespaces, or *, whose pods may choose it with the quota label."
    ),
    min=_amounts(
        f"Its guarantee, which others borrow while it is idle. {_KEYS} Unless it is set, a "
        "resource's min is the sum of its flavors', and a parent's the sum of its children's."
    ),
    max=_amounts(
        f"Its ceiling. {_KEYS} Without one it may borrow all that is idle. A resource that has no "
        "min anywhere in the tree is only capped: nobody is evicted for using much of it."
    ),
    weight=about(
        {"type": "integer", "minimum": 1, "maximum": MOST_WEIGHT},
        "Its part, among its siblings, of what there is to borrow. The default is 1.",
    ),
    weights=_amounts("In place of weight, for the resources that it names."),
    lend=about({"type": "boolean"}, "False keeps its idle min free. The default is true."),
    policy=about(_POLICY["spec"], f"The spec of its QuotaPolicy. {_KEYS}"),
)

_SPEC = fields(
    quotas={
        "type": "object",
        # Or the API server would drop a quota that has no value, and tell nobody.
        "additionalProperties": _QUOTA | {"nullable": True},
        "description": "Each quota by its name, such as vision: {min: {nvidia.com/gpu: 8}}. "
        "A resource that is named anywhere is counted everywhere.",
    }
) | {"required": ["quotas"]}

_STATUS = fields(
    observedGeneration=about({"type": "integer"}, "The generation that this status is about."),
    conditions=about(
        _POLICY["status"]["properties"]["conditions"],
        "Ready is False if the tree has problems, and its last good version is in force. Stored is "
        "True once its ElasticQuotas and QuotaPolicies are all written.",
    ),
    problems=about(_NAMES, "Each with the quota, the field and the cause."),
    quotas=about({"type": "integer"}, "How many are in force."),
    lastGood=about(STRING, "The version that is in force, compressed, for after a restart."),
)

TREE_CRD = definition(
    QUOTA_TREES,
    ["qt"],
    about(
        fields(
            spec=about(_SPEC, "It is checked whole, and takes effect whole."),
            status=about(_STATUS, "Written by quotagate."),
        )
        | {"required": ["spec"]},
        "A tree of teams, each with a guaranteed min and a max. quotagate keeps an ElasticQuota "
        "for each. Deleting the tree leaves those in force.",
    ),
    [
        column("Quotas", ".status.quotas", "integer"),
        column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        column("Stored", '.status.conditions[?(@.type=="Stored")].status'),
        column("Problem", ".status.problems[0]"),
    ],
    status_subresource=True,
)
