"""What only the running service can count. Other collectors join through `registry`."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_LATENCY = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1, 5)
_STEP = (0.00001, 0.0001, 0.001, 0.01, 0.1, 1)
_WAIT = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
_LAG = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5, 15, 40)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        # These grow with the number of quotas, so a scrape reads them in a thread.
        self.by_quota = CollectorRegistry()
        counter, gauge = partial(Counter, registry=registry), partial(Gauge, registry=registry)
        histogram = partial(Histogram, registry=registry)
        self.webhook_seconds = histogram(
            "quotagate_webhook_duration_seconds",
            "Time to answer an admission review.",
            ["webhook", "outcome"],
            buckets=_LATENCY,
        )
        self.wait_seconds = Histogram(
            "quotagate_wait_duration_seconds",
            "Time from a gated pod's creation to its release, by the last reason that it gave.",
            ["quota", "reason"],
            buckets=_WAIT,
            registry=self.by_quota,
        )
        self.evictions = Counter(
            "quotagate_evictions",
            "Pods evicted, by their quota.",
            ["quota", "cause"],
            registry=None,  # `eviction_counts` writes it.
        )
        self.shadow_actions = Counter(
            "quotagate_shadow_actions",
            "What shadow mode would have done: admit, gate, refuse or evict.",
            ["action", "quota", "reason"],
            registry=self.by_quota,
        )
        self.refused_writes = counter(
            "quotagate_refused_writes",
            "Releases and evictions that the API server refused.",
            ["action"],
        )
        for action in ("release", "evict"):
            self.refused_writes.labels(action)
        self.watch_lag_seconds = histogram(
            "quotagate_watch_lag_seconds",
            "Time from admitting a pod to seeing that in the watch, sampled.",
            buckets=_LAG,
        )
        self.watch_current = gauge(
            "quotagate_watch_current",
            "1 while the view of a resource is whole and being kept current.",
            ["resource"],
        )
        self.malformed = gauge(
            "quotagate_malformed_objects", "Stored objects that cannot be read.", ["resource"]
        )
        self.drift = counter("quotagate_drift", "Differences that a recount found and repaired.")
        self.rebuilds = counter(
            "quotagate_rebuilds",
            "Times that the books were found broken and rebuilt from the cluster.",
        )
        self.task_failures = counter(
            "quotagate_task_failures",
            "Times that a background task failed.",
            ["task"],  # Prometheus keeps the label `job` for itself.
        )
        self.leader = gauge("quotagate_leader", "1 on the replica that leads.")
        self.switched_off = gauge("quotagate_switched_off", "1 while quotagate is switched off.")
        self.in_force = gauge("quotagate_in_force", "1 while /readyz answers 200.")
        self.certificate_expiry = gauge(
            "quotagate_certificate_expiry_timestamp_seconds",
            "When the webhook's certificate expires.",
        )
        self.status_seconds = histogram(
            "scheduler_update_elastic_quota_status_duration_seconds",
            "Time to write the status of a quota.",
            buckets=_LATENCY,
        )
        self.process_seconds = histogram(
            "scheduler_elastic_quota_process_latency",
            "Seconds to take one watch event into the books.",
            ["operation"],
            buckets=_STEP,
        )
        self.plugin_seconds = histogram(
            "scheduler_elastic_quota_hook_plugin_latency",
            "Seconds that one call of a plug-in takes.",
            ["plugin", "operation"],
            buckets=_STEP,
        )

    def forget_quota(self, name: str) -> None:
        self.wait_seconds.remove_by_labels({"quota": name})
        self.evictions.remove_by_labels({"quota": name})
        self.shadow_actions.remove_by_labels({"quota": name})
