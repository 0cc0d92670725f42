"""Dask workers, each holding one model, to which batches go in place of this process's threads."""

import atexit
import os
import pickle
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from typing import Any, ClassVar, Protocol, TypeVar
from weakref import WeakSet

from tonebench.cache import hash_of
from tonebench.errors import InputError, require_extra
from tonebench.wording import first_line

MAX_LOCAL_WORKERS = 256

_CONNECT_SECONDS = 15
_MAX_BATCHES_A_TASK, _TASKS_A_WORKER = 16, 4
_ONE_TASK = threading.Lock()  # a worker with several threads still has one model

_Done = TypeVar("_Done")


class Model(Protocol):
    @property
    def recipe(self) -> Mapping[str, Any]:
        """Two models of a kind with one recipe are the same."""

    def start(self) -> AbstractContextManager[Executor]:
        """Load weights, and give the threads to work from."""


class _State:
    client: Any = None
    closing = ExitStack()
    loaded_here: ClassVar[WeakSet[Any]] = WeakSet()  # which cannot be sent, and so stay
    held: tuple[str, Any] = ("", None)  # on a worker: its one model, and what identifies it


def use_scheduler(scheduler: Any) -> None:
    """Spread models' work over Dask: `local:N`, an address or a cluster. None goes back to none."""
    _State.closing.close()
    _State.client = None
    if scheduler is None:
        return
    require_extra("dask", "distributed", "cryptography")
    from distributed import Client

    if isinstance(scheduler, Client):
        _State.client = scheduler
        return
    if isinstance(scheduler, str) and re.match(r"local(:|$)", scheduler):
        scheduler = _State.closing.enter_context(_local_cluster(scheduler))
    elif isinstance(scheduler, str) and not re.fullmatch(r"(\w+://)?\S+:\d+", scheduler):
        raise InputError(f"The scheduler {scheduler!r} is neither local:N nor tcp://HOST:PORT.")
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach the scheduler: {first_line(error)}.") from error
    _State.closing.callback(client.close)
    _State.client = client
    atexit.unregister(use_scheduler)
    atexit.register(use_scheduler, None)  # after Dask's own, so that it runs before them


def _local_cluster(written: str) -> Any:
    """On loopback with a key of its own, since whoever can reach a scheduler can run code on it."""
    import dask.config
    import torch
    from distributed import LocalCluster

    number = written.partition(":")[2]
    if not (number.isdecimal() and 1 <= (size := int(number)) <= MAX_LOCAL_WORKERS):
        raise InputError(f"Write local:N with N from 1 to {MAX_LOCAL_WORKERS}, not {written!r}.")
    cluster = LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        silence_logs=50,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") * bool(torch.cuda.device_count())
    gpus = list(filter(None, gpus)) or list(map(str, range(torch.cuda.device_count())))
    for worker in range(size):
        own = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // size))}
        own |= {"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus else {}
        options = cluster.new_spec["options"] | {"env": own}
        cluster.worker_spec[worker] = cluster.new_spec | {"options": options}
    # By default Dask would limit the threads of this process too.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}}):
        cluster.scale(size)
        cluster.wait_for_workers(size)
    return cluster


def is_connected() -> bool:
    return _State.client is not None


def on_a_worker(function: Callable[..., _Done], *arguments: Any) -> _Done:
    """It waits for one, as when a batch system has yet to start the first."""
    found: _Done = _State.client.submit(function, *arguments, pure=False).result()
    return found


def each_batch(
    model: Model, work: Callable[[Any, Any], _Done], batches: Sequence[Any], spreads: bool = True
) -> Generator[tuple[Any, _Done], None, None]:
    """Each batch with `work(model, batch)`, as they end, so that the caller can store them."""
    if spreads and is_connected() and model not in _State.loaded_here:
        yield from _on_workers(model, work, batches)
        return
    _State.loaded_here.add(model)
    with model.start() as threads:
        try:
            yield from zip(batches, threads.map(work, [model] * len(batches), batches), strict=True)
        finally:
            threads.shutdown(cancel_futures=True)


def _on_workers(
    model: Model, work: Callable[[Any, Any], _Done], batches: Sequence[Any]
) -> Iterator[tuple[Any, _Done]]:
    """Only a few tasks are out at a time. Dask gives those of a lost worker to another."""
    import cloudpickle
    from distributed import KilledWorker, as_completed

    client, unloaded = _State.client, cloudpickle.dumps(model)
    key = hash_of([type(model).__name__, dict(model.recipe)])

    def room() -> int:
        return _TASKS_A_WORKER * max(1, len(client.nthreads()))

    size = max(1, min(_MAX_BATCHES_A_TASK, len(batches) // room()))
    waiting = (batches[start : start + size] for start in range(0, len(batches), size))
    running, out = as_completed(loop=client.loop), dict[Any, Sequence[Any]]()
    try:
        while True:
            for task in islice(waiting, max(0, room() - len(out))):
                future = client.submit(
                    _run, key, unloaded, cloudpickle.dumps((work, task)), pure=False
                )
                out[future] = task
                running.add(future)
            if not out:
                return
            yield from zip(out.pop(future := next(running)), future.result(), strict=True)
    except KilledWorker as error:
        raise InputError(
            "One batch ended several workers in turn, perhaps for lack of memory. What was "
            "finished is in the cache."
        ) from error
    finally:
        client.cancel(list(out))


def _run(key: str, unloaded: bytes, task: bytes) -> list[Any]:
    with _ONE_TASK:
        if _State.held[0] != key:
            _State.held = "", None  # the last model is freed before the next is loaded
            _State.held = key, pickle.loads(unloaded)
        work, batches = pickle.loads(task)
        return [done for _, done in each_batch(_State.held[1], work, batches, spreads=False)]
