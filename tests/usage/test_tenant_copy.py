"""A tenant's copy says from when it is whole, if not all of its days fit."""

from quotagate.service.controllers.tenants.usage import UsageCopies
from quotagate.usage.tenant_copy import OwnUsage


def copy_of(sizes):
    copies = UsageCopies(None, "home", None, 60)
    copies._days = {day: (None, {"team": [bytes(size)]}) for day, size in sizes.items()}
    parts, since = copies._parts("team")
    stored = {"metadata": {}, "data": {"until": "0", "since": since}}
    return sorted(key.partition(".")[0] for key in parts), OwnUsage(stored).since


def test_a_copy_that_lacks_older_days_names_its_first():
    days = ["2026-03-01", "2026-03-02", "2026-03-03"]
    assert copy_of(dict.fromkeys(days, 100_000)) == (days, "")
    assert copy_of(dict.fromkeys(days, 200_000)) == (days[1:], days[1])
