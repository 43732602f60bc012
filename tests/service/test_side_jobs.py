import asyncio

import pytest

from quotagate.engine.model.policy import Policy
from quotagate.service.control.side_jobs import attempt, on_the_side
from quotagate.service.tasks import run_together
from quotagate.service.view.books import Books


def test_a_failed_side_job_is_logged_and_started_again_with_the_books_intact(caplog):
    books, runs = Books(Policy()), []

    async def job():
        runs.append(None)
        if len(runs) == 1:
            raise KeyError("conditions")

    asyncio.run(on_the_side(books, job)())
    assert len(runs) == 2
    assert not books.broken
    assert "a background job failed" in caplog.text
    assert "KeyError: 'conditions'" in caplog.text


@pytest.mark.parametrize("in_a_task", [False, True])
def test_a_failure_inside_the_engine_breaks_the_books_whoever_called_it(in_a_task):
    books = Books(Policy())

    async def job():
        books.engine.set_pod(None, 0)

    assert not asyncio.run(attempt(books, (lambda: run_together(job)) if in_a_task else job))
    assert books.broken
