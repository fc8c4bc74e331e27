"""The server's CPU-bound work, in other processes, so that a crash or a long run blocks no request."""

import asyncio
from collections.abc import Callable
from typing import Any

from loky import BrokenProcessPool

from geoannot.pipeline.executors import create_process_pool

_IDLE_TIMEOUT_S = 150.0


class WorkerProcess:
    """One process that runs functions sequentially, and is replaced if one of them crashes it."""

    def __init__(self) -> None:
        self._pool: Any = None
        self._lock = asyncio.Lock()

    async def run_function[Value](self, function: Callable[[], Value]) -> Value:
        async with self._lock:  # a crash can then only be caused by `function`
            self._pool = self._pool or create_process_pool(1, idle_timeout_s=_IDLE_TIMEOUT_S)
            try:
                return await asyncio.shield(asyncio.wrap_future(self._pool.submit(function)))
            except BrokenProcessPool:
                self.close()
                raise

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None
