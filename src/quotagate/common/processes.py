"""Running jobs in forked processes, each of which has its own copy of our memory."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import TypeVar

T = TypeVar("T")
# Is told the part of a job that is done.
Progress = Callable[[float], None]


def side_by_side(jobs: Sequence[Callable[[Progress], T]], shown: Sequence[Progress]) -> list[T]:
    # Forked, so that nothing has to be sent to it.
    context = multiprocessing.get_context("fork")
    results: dict[int, T] = {}
    pipes: dict[object, tuple[int, Connection]] = {}
    children = []
    try:
        for number, job in enumerate(jobs):
            reader, writer = context.Pipe(duplex=False)
            child = context.Process(target=_work, args=(job, writer), daemon=True)
            child.start()
            children.append(child)
            writer.close()
            pipes[reader] = number, reader
        while pipes:
            for ready in wait([reader for _, reader in pipes.values()]):
                number, reader = pipes[ready]
                is_result, value = reader.recv()
                shown[number](1 if is_result else value)
                if is_result:
                    results[number] = value
                    pipes.pop(ready)[1].close()
    except EOFError:
        raise ChildProcessError(
            "a child process ended without a result: was it out of memory?"
        ) from None
    finally:
        for child in children:
            child.kill()
            child.join()
    return [results[number] for number in range(len(jobs))]


def on_a_copy(job: Callable[[], T]) -> T:
    """Whatever the job changes is as it was afterwards."""
    return side_by_side([lambda _: job()], [lambda _: None])[0]


def _work(job: Callable[[Progress], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The collector would go over all that it inherits again and again.
    gc.freeze()
    pipe.send((True, job(lambda done: pipe.send((False, done)))))


def _end_with_parent() -> None:
    """A parent that is killed has no chance to end its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
