"""Runs a blocking call on a thread of its own, for an iterator or a coroutine.

A pool's few threads would limit how many calls share a batch.
"""

import os
import queue
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeAlias

# It is given a function that sends a value, and one that tells whether it should stop.
Work: TypeAlias = Callable[[Callable[[Any], object], Callable[[], bool]], None]


def _start(work: Work, send: Callable[[Any], object], stop: threading.Event) -> threading.Thread:
    """The last value is None, or the exception that ended the work."""

    def run() -> None:
        try:
            work(send, stop.is_set)
            send(None)
        except BaseException as error:
            send(error)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    return worker


def iterate(work: Work) -> Iterator[Any]:
    values: queue.SimpleQueue[Any] = queue.SimpleQueue()
    process, stop = os.getpid(), threading.Event()
    worker = _start(work, values.put, stop)
    try:
        while (value := values.get()) is not None:
            if isinstance(value, BaseException):
                raise value
            yield value
            if os.getpid() != process:
                raise RuntimeError("this stream began before a fork(); it goes on in the parent")
    finally:
        stop.set()
        if not sys.is_finalizing():  # then the worker never runs again
            worker.join()


async def iterate_async(work: Work) -> AsyncIterator[Any]:
    import asyncio  # it is slow to import, and loaded by now

    loop, stop = asyncio.get_running_loop(), threading.Event()
    values: asyncio.Queue[Any] = asyncio.Queue()

    def send(value: Any) -> None:
        try:
            loop.call_soon_threadsafe(values.put_nowait, value)
        except RuntimeError:  # the loop has been closed
            stop.set()

    _start(work, send, stop)
    try:
        while (value := await values.get()) is not None:
            if isinstance(value, BaseException):
                raise value
            yield value
    finally:
        stop.set()
