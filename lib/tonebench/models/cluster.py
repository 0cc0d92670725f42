"""Running a model's batches on this process's threads, or on Dask workers that each hold a copy."""

from __future__ import annotations

import atexit
import logging
import os
import pickle
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar
from weakref import WeakSet

from tonebench.cache import hash_of
from tonebench.errors import InputError, require_extra
from tonebench.models.batching import batched
from tonebench.wording import first_line

if TYPE_CHECKING:
    import distributed

MAX_LOCAL_WORKERS = 256

_CONNECT_SECONDS = 15
_MAX_BATCHES_PER_TASK = 16
_TASKS_PER_WORKER = 4


class BatchModel(Protocol):
    """A model that can be pickled and sent to a worker, until it loads its weights."""

    @property
    def recipe(self) -> Mapping[str, object]:
        """What identifies it: two models of one class with one recipe are the same."""

    def start(self) -> AbstractContextManager[Executor]:
        """Load the weights, and return the threads to work from."""


_Model = TypeVar("_Model", bound=BatchModel)
_Batch = TypeVar("_Batch")
_Output = TypeVar("_Output")


class _Connection:
    """This process's link to a scheduler."""

    client: distributed.Client | None = None
    cleanup = ExitStack()  # closes the client and the cluster, if they were opened here
    loaded_models: ClassVar[WeakSet[BatchModel]] = WeakSet()  # which can no longer be sent


class _Worker:
    """The one model that this process holds, if it is a Dask worker."""

    model: BatchModel | None = None
    model_key = ""
    lock = threading.Lock()  # a worker with several threads still has one model


def use_scheduler(scheduler: str | distributed.Client | distributed.deploy.Cluster | None) -> None:
    """Send models' work to Dask workers, until this is called with None.

    Workers extract features, degrade clips, transcribe and generate. Fine-tuning, LoRA and your
    own functions stay in this process. It needs `pip install 'tonebench[dask]'`.

    Args:
        scheduler: `"local:N"` to start N workers on this machine, a scheduler's address such as
            `"tcp://HOST:8786"`, a Dask cluster or a `Client`. None goes back to working in this
            process. A cluster or a client that you pass in is left open.

    Raises:
        InputError: If the scheduler is misspelt or cannot be reached.

    Example:
        >>> import tonebench
        >>> tonebench.use_scheduler("local:2")  # doctest: +SKIP
        >>> tonebench.train("demo", "probe:openai/whisper-tiny", out="mine")  # doctest: +SKIP
        >>> tonebench.use_scheduler(None)
    """
    _Connection.cleanup.close()
    _Connection.client = None
    if scheduler is None:
        return
    check_scheduler(scheduler)
    require_extra("dask", "distributed", "cryptography")
    from distributed import Client

    if isinstance(scheduler, Client):
        _Connection.client = scheduler
        return
    if isinstance(scheduler, str) and re.match(r"local(:|$)", scheduler):
        scheduler = _Connection.cleanup.enter_context(_start_local_cluster(scheduler))
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach the scheduler: {first_line(error)}.") from error
    _Connection.cleanup.callback(client.close)
    _Connection.client = client
    atexit.unregister(use_scheduler)
    atexit.register(use_scheduler, None)  # after Dask's exit handlers, so that it runs before them


def check_scheduler(scheduler: object) -> None:
    """Refuse a misspelt scheduler, without importing Dask or torch."""
    if not isinstance(scheduler, str):
        return
    if re.match(r"local(:|$)", scheduler):
        number = scheduler.partition(":")[2]
        if not (number.isdecimal() and 1 <= int(number) <= MAX_LOCAL_WORKERS):
            raise InputError(
                f"Write local:N with N from 1 to {MAX_LOCAL_WORKERS}, not {scheduler!r}."
            )
    elif not re.fullmatch(r"(\w+://)?\S+:\d+", scheduler):
        raise InputError(f"The scheduler {scheduler!r} is neither local:N nor tcp://HOST:PORT.")


def _start_local_cluster(spec: str) -> distributed.LocalCluster:
    """Start the workers of `local:N`, which share this process's threads and take GPUs in turn.

    The cluster is on loopback with a key of its own, since whoever can reach a scheduler can run
    code on it.
    """
    import dask.config
    import torch
    from distributed import LocalCluster

    n_workers = int(spec.partition(":")[2])
    cluster = LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        silence_logs=logging.CRITICAL,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    gpus = _visible_gpus()
    threads = max(1, torch.get_num_threads() // n_workers)
    for worker in range(n_workers):
        environment = {"OMP_NUM_THREADS": str(threads)}
        if gpus:
            environment["CUDA_VISIBLE_DEVICES"] = gpus[worker % len(gpus)]
        options = cluster.new_spec["options"] | {"env": environment}
        cluster.worker_spec[worker] = cluster.new_spec | {"options": options}
    # By default Dask would limit the threads of this process too.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}}):
        cluster.scale(n_workers)
        cluster.wait_for_workers(n_workers)
    return cluster


def _visible_gpus() -> list[str]:
    """List this process's GPUs as CUDA_VISIBLE_DEVICES names them."""
    import torch

    n_gpus = torch.cuda.device_count()
    if not n_gpus:
        return []
    listed = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    return listed or [str(number) for number in range(n_gpus)]


def current_client() -> distributed.Client | None:
    """Return the client of the scheduler in use, or None if work stays in this process."""
    return _Connection.client


def map_batches(
    model: _Model,
    work: Callable[[_Model, _Batch], _Output],
    batches: Sequence[_Batch],
    use_cluster: bool = True,
) -> Generator[tuple[_Batch, _Output], None, None]:
    """Yield each batch with `work(model, batch)` as it finishes, so that the caller can store it.

    The work goes to Dask's workers if there are any, unless the model is already loaded here.
    """
    client = current_client()
    if use_cluster and client is not None and model not in _Connection.loaded_models:
        yield from _map_on_workers(client, model, work, batches)
        return
    _Connection.loaded_models.add(model)
    with model.start() as threads:
        try:
            outputs = threads.map(work, [model] * len(batches), batches)
            yield from zip(batches, outputs, strict=True)
        finally:
            threads.shutdown(cancel_futures=True)


def _map_on_workers(
    client: distributed.Client,
    model: _Model,
    work: Callable[[_Model, _Batch], _Output],
    batches: Sequence[_Batch],
) -> Iterator[tuple[_Batch, _Output]]:
    """Submit the batches as a few tasks at a time. Dask gives a lost worker's tasks to another."""
    import cloudpickle
    from distributed import KilledWorker, as_completed

    pickled_model = cloudpickle.dumps(model)
    model_key = hash_of([type(model).__name__, dict(model.recipe)])

    def max_running() -> int:  # workers may come and go
        return _TASKS_PER_WORKER * max(1, len(client.nthreads()))

    batches_per_task = max(1, min(_MAX_BATCHES_PER_TASK, len(batches) // max_running()))
    waiting = batched(batches, batches_per_task)
    running: dict[distributed.Future, list[_Batch]] = {}
    completed = as_completed(loop=client.loop)
    try:
        while True:
            for task in islice(waiting, max(0, max_running() - len(running))):
                pickled = cloudpickle.dumps((work, task))
                future = client.submit(_run_task, model_key, pickled_model, pickled, pure=False)
                running[future] = task
                completed.add(future)
            if not running:
                return
            future = next(completed)
            yield from zip(running.pop(future), future.result(), strict=True)
    except KilledWorker as error:
        raise InputError(
            "One batch ended several workers in turn, perhaps for lack of memory. What was "
            "finished is in the cache."
        ) from error
    finally:
        client.cancel(list(running))


def _run_task(model_key: str, pickled_model: bytes, pickled_task: bytes) -> list[object]:
    """On a worker, run a task's batches. The model is kept for the next task."""
    with _Worker.lock:
        if _Worker.model is None or _Worker.model_key != model_key:
            _Worker.model = None  # the last model is freed before the next is loaded
            _Worker.model = pickle.loads(pickled_model)
            _Worker.model_key = model_key
        work, batches = pickle.loads(pickled_task)
        finished = map_batches(_Worker.model, work, batches, use_cluster=False)
        return [output for _, output in finished]
