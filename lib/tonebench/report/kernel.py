"""Starting and stopping the kernel that runs a notebook. Importing this is quick."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, ClassVar

import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from tonebench import progress


class Kernel:
    """A kernel of this interpreter, whatever the user's `python3` is. Its stderr goes to `log`."""

    waiting: ClassVar[list["Kernel"]] = []  # started ahead, for the next notebook

    def __init__(self, log: IO[bytes]) -> None:
        self.log = log
        self.manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if self.manager.has_trait("transport_encryption") and zmq.has("curve"):
            self.manager.transport_encryption = "auto"

    def start(self, modules: Sequence[str]) -> None:
        interval = {progress.INTERVAL_VARIABLE: str(progress.refresh_seconds())}
        imports = [f"--IPKernelApp.exec_lines=__import__({name!r})" for name in modules]
        options = {"env": os.environ | interval, "stderr": self.log, "extra_arguments": imports}
        run_sync(self.manager.start_kernel)(**options)

    def stop(self) -> None:
        """End it at once. One that has run a notebook has already been shut down in good order."""
        if self.manager.has_kernel:
            run_sync(self.manager.shutdown_kernel)(now=True)


@contextmanager
def _started(modules: Sequence[str] = ()) -> Iterator[Kernel]:
    with tempfile.TemporaryFile() as log:
        kernel = Kernel(log)
        try:
            kernel.start(modules)
            yield kernel
        finally:
            kernel.stop()


@contextmanager
def starting_ahead(modules: Sequence[str]) -> Iterator[None]:
    """Let the next notebook's kernel start and import these, while the caller checks its input."""
    with _started(modules) as kernel:
        Kernel.waiting.append(kernel)
        try:
            yield
        finally:
            with suppress(ValueError):
                Kernel.waiting.remove(kernel)


@contextmanager
def fresh_kernel() -> Iterator[Kernel]:
    """Give a kernel that has run no cell."""
    if Kernel.waiting:
        yield Kernel.waiting.pop()
    else:
        with _started() as kernel:
            yield kernel
