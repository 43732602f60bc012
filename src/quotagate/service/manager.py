"""Everything that `serve` does to a cluster, wired together. Shadow mode has none of it."""

import asyncio
import logging
from functools import partial
from pathlib import Path

from quotagate.api import own_objects
from quotagate.api.crds import DEFINITIONS
from quotagate.api.own_objects import WEBHOOK_CONFIGURATION
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube.client import Client
from quotagate.kube.errors import ConfigError
from quotagate.kube.resources import MUTATING_WEBHOOKS, QUOTA_TREES, VALIDATING_WEBHOOKS
from quotagate.service import settings as own
from quotagate.service.addresses import Address, Endpoint, own_identity
from quotagate.service.controllers.autoscalers.held_nodes import keep_held_nodes
from quotagate.service.controllers.autoscalers.requests import keep_provisioning_requests
from quotagate.service.controllers.history.recorder import HistoryRecorder
from quotagate.service.controllers.idle.watch import IdleWatch
from quotagate.service.controllers.leadership import Leadership
from quotagate.service.controllers.policies.gauges import policy_gauges
from quotagate.service.controllers.policies.reporter import Report, report_policies
from quotagate.service.controllers.pools import keep_pools
from quotagate.service.controllers.recent_evictions import keep_evictions
from quotagate.service.controllers.tenants.job import inform_tenants
from quotagate.service.controllers.term import LeaderJob, Term
from quotagate.service.controllers.trees import keep_trees
from quotagate.service.controllers.usage.recorder import Recorder
from quotagate.service.controllers.warnings.flavors import warn_of_flavors
from quotagate.service.controllers.warnings.native_quotas import warn_of_native_quotas
from quotagate.service.informers.live_state import LiveState
from quotagate.service.install import webhooks
from quotagate.service.install.certificates import Certificates, MountedFiles, SharedSecret
from quotagate.service.install.first_start import FirstStart
from quotagate.service.install.guards import Guards
from quotagate.service.install.probe import Probe
from quotagate.service.install.published import keep_settings_published
from quotagate.service.install.reconciler import Reconciler
from quotagate.service.install.reserved import keep_reserved_quotas
from quotagate.service.install.selections import bound_namespaces, exempt_namespaces
from quotagate.service.install.switch import Switch, switch_on_command
from quotagate.service.metrics.registry import Metrics
from quotagate.service.reports.adoption import announce_adoption
from quotagate.service.tasks import Job, paced, wait_until
from quotagate.service.webhook import trees
from quotagate.service.webhook.final_check import final_check
from quotagate.service.webhook.forward import Forwarder
from quotagate.service.webhook.passphrase import Passphrase
from quotagate.service.webhook.pods import PodReviewer
from quotagate.service.webhook.policies import review_policy
from quotagate.service.webhook.quotas import QuotaReviewer
from quotagate.service.webhook.server import Reviewer, WebhookServer
from quotagate.settings.build import build_reserved_quotas
from quotagate.settings.decisions import REFUSE_AT_CREATION, REWRITE_KOORD_SCHEDULER
from quotagate.settings.model import Values

log = logging.getLogger(__name__)


class Manager:
    def __init__(
        self, client: Client, state: LiveState, metrics: Metrics, settings: Values
    ) -> None:
        self._state = state
        self._settings = settings
        namespace, listen = settings[own.NAMESPACE], settings[own.WEBHOOK_LISTEN]
        self._endpoint = Endpoint(
            settings[own.WEBHOOK_URL], settings[own.WEBHOOK_SERVICE], namespace
        )
        if not (self._endpoint.url or self._endpoint.service):
            raise ConfigError(
                "say how the API server reaches the webhook: --webhook-url https://HOST:PORT "
                "from outside the cluster, or --webhook-service NAME from inside"
            )
        self._listener = (
            Address.parse(listen, own.WEBHOOK_LISTEN.name)
            if listen
            else self._endpoint.default_listener()
        )
        self._switch = Switch(client, namespace)
        self._certificates = Certificates(self._certificate_source(client), client)
        self._probe = Probe(client, self._switch, guards=settings[own.GUARDS])
        self._first_start = FirstStart(client)
        self._usage = Recorder(settings)
        self._idle = IdleWatch(settings)
        self._history = HistoryRecorder(settings, self._idle)
        self._policy_troubles: dict[str, Report] = {}
        self.leadership = Leadership(
            client,
            state,
            metrics,
            self._switch,
            own_identity(self._listener, settings[own.ADVERTISE_HOST]),
            settings[own.LEASE_DURATION],
            self._upkeep,
            partial(self._new_term, metrics),
        )
        self._forwarder = Forwarder(
            lambda: self._certificates.peer_context,
            self._endpoint.host,
            self.leadership.other_leader,
        )
        self._passphrase = Passphrase(self.leadership.elector.is_leading)
        self._server = self._build_webhook(metrics)
        self._reserved = build_reserved_quotas(settings)
        self._guards = Guards(state, namespace, self._reserved, fail_open=settings[own.FAIL_OPEN])
        self._reconciler = self._build_reconciler()
        self._listening = self._stopping = self._has_started = False
        metrics.leader.set_function(self.leadership.elector.is_leading)
        metrics.switched_off.set_function(lambda: self._switch.off)
        metrics.in_force.set_function(lambda: not self.unready())
        metrics.certificate_expiry.set_function(lambda: self._certificates.expires)

    def _certificate_source(self, client: Client) -> SharedSecret | MountedFiles:
        if directory := self._settings[own.CERTIFICATE_DIR]:
            return MountedFiles(Path(directory))
        lifetime = self._settings[own.CERTIFICATE_LIFETIME]
        return SharedSecret(client, self._endpoint.namespace, self._endpoint.host, lifetime)

    def _build_webhook(self, metrics: Metrics) -> WebhookServer:
        state, settings = self._state, self._settings
        pods = PodReviewer(
            state,
            self.leadership.may_admit,
            self._forwarder,
            fast_path=settings[own.FAST_PATH],
            fail_open=settings[own.FAIL_OPEN],
            rewrites_scheduler=settings[REWRITE_KOORD_SCHEDULER],
            refuses_at_creation=settings[REFUSE_AT_CREATION],
        )
        quotas = QuotaReviewer(state, self._forwarder)
        reviewers: dict[str, Reviewer] = {
            own_objects.PODS_PATH: pods.review,
            own_objects.POLICY_RULES_PATH: partial(review_policy, state),
            own_objects.QUOTA_DEFAULTS_PATH: quotas.fill_defaults,
            own_objects.OPEN_PODS_PATH: pods.review,
            own_objects.FINAL_CHECK_PATH: partial(final_check, state, self._forwarder),
            own_objects.QUOTA_RULES_PATH: quotas.check,
            own_objects.TREE_RULES_PATH: partial(trees.review, state, self._forwarder),
        }
        return WebhookServer(
            reviewers,
            metrics,
            lambda: self._switch.off,
            self._passphrase.accepts,
            self.leadership.other_leader,
        )

    def _build_reconciler(self) -> Reconciler:
        state, client = self._state, self.leadership.client
        configurations = webhooks.WebhookConfigurations(
            self._endpoint,
            self._settings[own.FAIL_OPEN],
            exempt_namespaces(state.policy),
            lambda: self._certificates.bundle,
            lambda: bound_namespaces(state.engine),
            lambda: self._passphrase.current,
        )
        reconciler = Reconciler(
            client, self._endpoint.namespace, state.notice_definition, self._probe.doubt
        )
        reconciler.keep(MUTATING_WEBHOOKS, WEBHOOK_CONFIGURATION, configurations.mutating)
        reconciler.keep(VALIDATING_WEBHOOKS, WEBHOOK_CONFIGURATION, configurations.validating)
        if self._settings[own.GUARDS]:
            self._guards.keep_with(reconciler)
        state.quotas.binding_listeners.append(reconciler.refresh)
        self._certificates.listeners.append(reconciler.refresh)
        return reconciler

    def _upkeep(self, client: Client) -> list[Job]:
        """These need no engine, so they run from the moment that we hold the lease."""
        settings, reconciler = self._settings, self._reconciler
        return [
            partial(self._passphrase.run, self._probe.doubt, reconciler.refresh),
            reconciler.run,
            partial(self._guards.remove_others, client),
            partial(keep_reserved_quotas, client, self._state, self._reserved),
            partial(keep_settings_published, client, self._endpoint.namespace, settings),
        ]

    def _new_term(self, metrics: Metrics, client: Client) -> Term:
        jobs: list[LeaderJob] = [
            keep_trees,
            keep_pools,
            keep_provisioning_requests,
            keep_held_nodes,
            announce_adoption,
            warn_of_native_quotas,
            warn_of_flavors,
            self._usage.record,
            self._history.record,
            self._idle.run,
            partial(keep_evictions, self._endpoint.namespace),
            partial(inform_tenants, self._settings),
            partial(report_policies, self._settings, self._policy_troubles, self._idle),
        ]
        return Term(client, self._state, metrics, self._settings[own.CONDITION_RATE], jobs)

    async def run(self) -> None:
        """Gate as soon as the quotas are known, and stand for leader once all else is."""
        await self._certificates.refresh()
        async with asyncio.TaskGroup() as group, self._forwarder:
            group.create_task(self._switch.watcher.run())
            group.create_task(self._certificates.run())
            group.create_task(self._first_start.run(self._installed_by_us, self._proven_or_off))
            await wait_until(
                lambda: self._state.quota_informer.current and self._switch.watcher.synced
            )
            async with self._server.listen(self._listener, self._certificates.server_context):
                self._listening = True
                await wait_until(lambda: self._state.current)
                group.create_task(self._probe.run())
                group.create_task(self._announce())
                await self.leadership.run()

    async def wind_down(self) -> None:
        self._stopping = True
        if self._listening:
            self._server.turn_callers_away()
            await self.leadership.hand_over()
            await self._server.drain()

    async def gauges(self) -> list[bytes]:
        policies = await paced(policy_gauges(self._state.rulings, self._policy_troubles))
        return self._usage.metrics + self._history.metrics + policies

    def not_serving(self) -> str | None:
        if self._stopping:
            return "stopping"
        return None if self._listening else "the quotas have not been read yet"

    def not_installed(self) -> str | None:
        return self._first_start.problem

    def _installed_by_us(self) -> bool:
        return self._reconciler.all_written and self._all_in_place()

    def _proven_or_off(self) -> bool:
        has_leader = self.leadership.other_leader() is not None
        return (has_leader and not self._probe.problem and self._all_in_place()) or self._switch.off

    def unready(self) -> str | None:
        if self._switch.off:
            return f"switched off; to switch on: {switch_on_command(self._switch.namespace)}"
        if not (self.leadership.deciding or self.leadership.other_leader()):
            return self.not_serving() or "no leader has caught up with the cluster yet"
        if not self._has_started and not self._all_in_place():
            return "the cluster is being read, or the CRDs and reserved quotas installed"
        return self.not_serving() or self._probe.problem

    def _all_in_place(self) -> bool:
        state = self._state
        # A leader of an earlier release does not install that, and a rolling update would hang.
        needed = DEFINITIONS.keys() - ({QUOTA_TREES} if self.leadership.other_leader() else set())
        served = all(state.informers[resource].served for resource in needed)
        return state.current and served and all(map(state.quotas.stored, RESERVED_QUOTAS))

    async def _announce(self) -> None:
        self._has_started = await wait_until(lambda: not self.unready())
        log.info("ready", extra={"identity": self.leadership.elector.identity})
