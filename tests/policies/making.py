"""Policies as people write them, and their rulings."""

from datetime import datetime

from quotagate.api.policies.policy import read_policy
from quotagate.common.steps import at_once
from quotagate.engine.model.objects import QuotaSpec
from quotagate.engine.model.policy import Policy
from quotagate.files.documents import parse_documents
from quotagate.policies.model import NO_USAGE
from quotagate.policies.rulings import Facts, rule

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY


def at(text):
    return datetime.fromisoformat(text if "+" in text else f"{text}+00:00").timestamp()


def policy(name, spec, namespace=""):
    """`spec` is YAML."""
    [manifest] = parse_documents(f"spec: {spec}")
    return read_policy(manifest | {"metadata": {"name": name, "namespace": namespace}}, {})


def quota(name, minimum, maximum=100, **fields):
    return QuotaSpec(name, {"gpu": minimum}, {"gpu": maximum}, **fields)


def rulings(now, quotas, policies, usage=NO_USAGE, capacity=40, **settings):
    specs = {spec.name: spec for spec in quotas}
    facts = Facts(specs, lambda _: {"gpu": capacity}, Policy(**settings))
    return at_once(rule(now, facts, policies, usage))
