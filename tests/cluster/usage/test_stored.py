"""The usage that a released version stored is reported as that version reported it."""

import json

from quotagate.kube.resources import CONFIG_MAPS
from tests.stored.dumps import each_release, reported_usage, stored


@each_release
def test_every_hour_is_there(cluster, release):
    for each in stored(release, "ConfigMap"):
        if each["metadata"]["name"].startswith("quotagate-usage"):
            each["metadata"] |= {"uid": None, "resourceVersion": None}
            cluster.create(CONFIG_MAPS, each)
    then = reported_usage(release)
    flags = ("--from", then["from"], "--to", then["to"], "-o", "json")
    now = json.loads(cluster.quotagate("usage", *flags).stdout)
    assert then["usage"]
    assert {key: now[key] for key in then} == then
