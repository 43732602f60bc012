import asyncio
from functools import partial

import pytest

from quotagate.engine.model.policy import Policy
from quotagate.service.controllers.side_jobs import attempt, on_the_side
from quotagate.service.controllers.tenants.job import inform_tenants
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import run_together
from quotagate.state.holder import Books


def failures(metrics, task=__name__):
    return metrics.registry.get_sample_value("quotagate_task_failures_total", {"task": task})


def test_a_failed_side_job_is_logged_and_started_again_with_the_books_intact(caplog):
    books, metrics, runs = Books(Policy()), Metrics(), []

    async def job():
        runs.append(None)
        if len(runs) == 1:
            raise KeyError("conditions")

    asyncio.run(on_the_side(books, metrics, job)())
    assert len(runs) == 2
    assert failures(metrics) == 1
    assert [record.task for record in caplog.records] == [__name__]
    assert not books.broken
    assert "a background job failed" in caplog.text
    assert "KeyError: 'conditions'" in caplog.text


def test_the_failures_of_a_job_are_counted_from_zero_under_the_name_of_its_module():
    metrics = Metrics()
    on_the_side(Books(Policy()), metrics, partial(inform_tenants, {}))
    assert failures(metrics, "tenants.job") == 0


@pytest.mark.parametrize("in_a_task", [False, True])
def test_a_failure_inside_the_engine_breaks_the_books_whoever_called_it(in_a_task):
    books, metrics = Books(Policy()), Metrics()

    async def job():
        books.engine.set_pod(None, 0)

    called = partial(run_together, job) if in_a_task else job
    assert not asyncio.run(attempt(books, metrics, called))
    assert books.broken
