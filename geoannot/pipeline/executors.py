"""Running independent tasks with Dask, locally or on a cluster, with recovery from worker crashes."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

lazy import dask
lazy import distributed
lazy import loky
lazy from dask.base import compute
lazy from dask.callbacks import Callback
lazy from dask.delayed import delayed
lazy from distributed.comm.core import CommClosedError

from geoannot.errors import GeoannotError
from geoannot.storage.cache import compute_code_key

MAX_BATCH_SIZE = 8
MAX_ATTEMPTS = 2
"""How often a task is retried alone after a crash, which may have had an external cause."""
CLUSTER_TIMEOUT_S = 30.0
_PARENT_POLL_INTERVAL_S = 0.5
_PR_SET_PDEATHSIG = 1

type Task = Callable[[], Any]
type ResultCallback = Callable[[int, Any], None]

_MAX_PAUSED_TIMEOUT_COUNT = 10
# The workers occupy all cores, so threads in the libraries would only contend for them.
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


class Executor(Protocol):
    """A set of workers."""

    worker_count: int

    def attempt_tasks(self, tasks: Sequence[Task], on_result: ResultCallback) -> list[int]:
        """Run `tasks`, passing each index and result to `on_result`. Return the indices lost in a crash."""


def run_tasks(executor: Executor, tasks: Sequence[Task], on_result: ResultCallback) -> list[int]:
    """Run `tasks` in batches, and return the indices of those that crash their worker even when alone."""
    size = max(1, min(MAX_BATCH_SIZE, len(tasks) // (8 * executor.worker_count)))
    batches = [range(start, min(start + size, len(tasks))) for start in range(0, len(tasks), size)]

    def on_batch_result(batch_index: int, results: list[Any]) -> None:
        for index, result in zip(batches[batch_index], results, strict=True):
            on_result(index, result)

    def crashes_alone(index: int) -> bool:
        return bool(executor.attempt_tasks([tasks[index]], lambda _, result: on_result(index, result)))

    batch_tasks = [partial(_run_batch, [tasks[index] for index in batch]) for batch in batches]
    lost_batches = executor.attempt_tasks(batch_tasks, on_batch_result)
    # A crash also fails the other running tasks, so each lost task is retried in isolation.
    lost_indices = [*batches[batch_index] for batch_index in lost_batches]
    return [index for index in lost_indices if all(crashes_alone(index) for _ in range(MAX_ATTEMPTS))]


def _run_batch(tasks: list[Task]) -> list[Any]:
    return [task() for task in tasks]


def create_process_pool(worker_count: int, *, idle_timeout_s: float = 60.0) -> Any:
    """Create worker processes that need no ``__main__`` guard in the caller's script and open no port.

    The workers exit if this process is killed. A thread that submits to the pool must outlive its tasks.
    """
    return loky.ProcessPoolExecutor(
        worker_count,
        timeout=idle_timeout_s,
        env=_SINGLE_THREAD_ENVIRONMENT,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )


def _initialize_worker(parent_pid: int) -> None:
    gc.set_threshold(100_000)  # less frequent garbage collection shortens imports
    # The kernel's signal also ends a worker in native code, where a thread would wait for the GIL.
    has_death_signal = sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)
    )
    # On Windows, the parent id never changes, and only the idle timeout ends an orphaned worker.
    if os.name == "posix" and (not has_death_signal or os.getppid() != parent_pid):
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(1)


class InlineExecutor:
    """Runs tasks in this process, for inputs that take less time to read than a worker takes to start."""

    worker_count = 1

    def attempt_tasks(self, tasks: Sequence[Task], on_result: ResultCallback) -> list[int]:
        for index, task in enumerate(tasks):
            on_result(index, task())
        return []


class _NotifyingPool(futures.Executor):
    """A process pool that calls `on_workers_started` once each of its workers has a task."""

    def __init__(self, worker_count: int, on_workers_started: Callable[[], None]) -> None:
        self.pool = create_process_pool(worker_count)
        self._idle_count = worker_count
        self._on_workers_started = on_workers_started

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        future = self.pool.submit(function, *arguments, **keywords)
        self._idle_count -= 1
        if self._idle_count == 0:
            self._on_workers_started()
        return future


class LocalExecutor:
    """Dask's single-machine scheduler, on processes that start only when there are tasks."""

    def __init__(
        self, worker_count: int | None, on_workers_started: Callable[[], None] = lambda: None
    ) -> None:
        self.worker_count: int = worker_count or loky.cpu_count()
        self._on_workers_started = on_workers_started

    def attempt_tasks(self, tasks: Sequence[Task], on_result: ResultCallback) -> list[int]:
        pending = dict(enumerate(tasks))
        lost_indices = []
        while pending:
            for index in self._run_until_crash(pending, on_result):
                del pending[index]
                lost_indices.append(index)
        return sorted(lost_indices)

    def _run_until_crash(self, pending: dict[int, Task], on_result: ResultCallback) -> set[int]:
        """Remove tasks from `pending` as they complete. If a worker crashes, return the running ones."""
        delayed_tasks = [delayed(task)() for task in pending.values()]
        index_by_key = {task.key: index for task, index in zip(delayed_tasks, pending, strict=True)}
        running: set[int] = set()

        def on_task_started(key: Any, *_: Any) -> None:
            if key in index_by_key:
                running.add(index_by_key[key])

        def on_task_completed(key: Any, result: Any, *_: Any) -> None:
            if (index := index_by_key.get(key)) is not None:
                running.remove(index)
                del pending[index]
                on_result(index, result)

        worker_count = min(self.worker_count, len(pending))
        executor = _NotifyingPool(worker_count, self._on_workers_started)
        try:
            with (
                suppress(loky.BrokenProcessPool),
                dask.config.set(num_workers=worker_count),
                Callback(pretask=on_task_started, posttask=on_task_completed),
            ):
                compute(*delayed_tasks, scheduler=executor, chunksize=1, optimize_graph=False)
        finally:
            # Workers hold no unsaved state, and a graceful exit takes them 0.3 s.
            executor.pool.shutdown(kill_workers=True)
        return running


class _WorkerCrashedError(Exception):
    """An earlier attempt at the task ended with its worker."""


def _run_once(task: Task, event_name: str) -> Any:
    """Run `task` unless it has crashed a worker: the scheduler would otherwise try it on three more."""
    is_running = distributed.Event(event_name)
    try:
        if is_running.is_set():
            raise _WorkerCrashedError
        is_running.set()
        return task()
    finally:
        is_running.clear()


class _ClusterExecutor:
    """A dask.distributed cluster whose workers share this machine's file system."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._wait_for_workers()
        self.worker_count = sum(client.nthreads().values())

    def attempt_tasks(self, tasks: Sequence[Task], on_result: ResultCallback) -> list[int]:
        pending = {
            self._client.submit(_run_once, task, uuid.uuid4().hex, pure=False): index
            for index, task in enumerate(tasks)
        }
        completed, lost_indices = distributed.as_completed(pending, loop=self._client.loop), []
        while pending:
            if not completed.has_ready():
                time.sleep(0.02)
                self._wait_for_workers()
            for future in completed.next_batch(block=False):
                index = pending.pop(future)
                try:
                    on_result(index, future.result())
                except distributed.KilledWorker, _WorkerCrashedError:
                    lost_indices.append(index)
        return sorted(lost_indices)

    def validate_workers(self, paths: Sequence[Path]) -> None:
        """Raise `GeoannotError` if a worker runs different code, or cannot access one of `paths`."""

        def inspect_worker() -> tuple[str, list[Path]]:
            # A local function is pickled by value, so it also runs where geoannot is not installed.
            try:
                from geoannot.storage import cache  # noqa: PLC0415
            except ImportError:
                return "", []
            return cache.compute_code_key(), [path for path in paths if not path.exists()]

        for worker, (code_key, missing_paths) in self._client.run(inspect_worker).items():
            if code_key != compute_code_key():
                state = "runs another version of geoannot" if code_key else "does not have geoannot"
                raise GeoannotError(f"The worker {worker} {state}. Install the same one on every machine.")
            if missing_paths:
                raise GeoannotError(
                    f"The worker {worker} cannot access {missing_paths[0]}. The rides and the store must be "
                    "on a file system that every machine mounts at the same path."
                )

    def _wait_for_workers(self) -> None:
        """Wait until a worker accepts tasks. Dask pauses a worker at 80% of its memory limit."""
        for _ in range(_MAX_PAUSED_TIMEOUT_COUNT):
            with suppress(TimeoutError):
                self._client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT_S)
                return
            if not self._client.nthreads():
                raise GeoannotError(
                    f"The cluster has had no workers for {CLUSTER_TIMEOUT_S:.0f} s. Run `dask worker`."
                )
        raise GeoannotError(
            "All workers of the cluster are paused for lack of memory. Restart them with a higher "
            "--memory-limit, and run again: finished rides are cached."
        )


@contextmanager
def open_executor(
    *,
    worker_count: int | None,
    scheduler: str | None,
    shared_paths: Sequence[Path],
    on_workers_started: Callable[[], None],
) -> Iterator[Executor]:
    """Open local workers, or the cluster at `scheduler`, whose workers must have access to `shared_paths`.

    `on_workers_started` is called while local workers import their modules, which takes most of a second.
    """
    if scheduler is None:
        yield LocalExecutor(worker_count, on_workers_started)
        return
    try:
        client = distributed.Client(scheduler, timeout=CLUSTER_TIMEOUT_S / 3, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GeoannotError(
            f"Cannot connect to a Dask scheduler at {scheduler}. Is `dask scheduler` running?"
        ) from error
    try:
        with client:
            executor = _ClusterExecutor(client)
            executor.validate_workers(shared_paths)
            yield executor
    except (futures.CancelledError, CommClosedError) as error:
        raise GeoannotError(
            f"Lost the connection to the Dask scheduler at {scheduler}. Run again: finished rides are cached."
        ) from error
