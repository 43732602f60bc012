import asyncio
from functools import partial

import pytest

from quotagate.engine.engine import Engine
from quotagate.engine.model.policy import Policy
from quotagate.service.controllers.side_jobs import attempt, on_the_side
from quotagate.service.controllers.tenants.job import inform_tenants
from quotagate.service.informers.health import Health
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import run_together


def failures(metrics, task=__name__):
    return metrics.registry.get_sample_value("quotagate_task_failures_total", {"task": task})


def test_a_failed_side_job_is_logged_and_started_again_with_the_books_intact(caplog):
    health, metrics, runs = Health(), Metrics(), []

    async def job():
        runs.append(None)
        if len(runs) == 1:
            raise KeyError("conditions")

    asyncio.run(on_the_side(health, metrics, job)())
    assert len(runs) == 2
    assert failures(metrics) == 1
    assert [record.task for record in caplog.records] == [__name__]
    assert not health.broken
    assert "a background job failed" in caplog.text
    assert "KeyError: 'conditions'" in caplog.text


def test_the_failures_of_a_job_are_counted_from_zero_under_the_name_of_its_module():
    metrics = Metrics()
    on_the_side(Health(), metrics, partial(inform_tenants, {}))
    assert failures(metrics, "tenants.job") == 0


@pytest.mark.parametrize("in_a_task", [False, True])
def test_a_failure_inside_the_engine_breaks_the_books_whoever_called_it(in_a_task):
    health, metrics = Health(), Metrics()

    async def job():
        Engine(Policy()).set_pod(None, 0)

    called = partial(run_together, job) if in_a_task else job
    assert not asyncio.run(attempt(health, metrics, called))
    assert health.broken
