"""Running chains side by side, and stopping all of them at once."""

import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import loky

_IDLE_SECONDS = 30


@dataclass(frozen=True)
class Workers:
    """Where chains run. Gibbs needs processes; Stan's chains are processes already."""

    gibbs: Executor
    stan: Executor
    cancel: threading.Event
    local: bool


@contextmanager
def workers(n_chains: int, executor: Executor | None) -> Iterator[Workers]:
    """The user's executor, or a worker per core. Leaving by an exception stops what we started."""
    cancel = threading.Event()
    count = min(n_chains, loky.cpu_count())
    with ThreadPoolExecutor(count) as threads:
        processes = None
        if executor is None and count > 1:
            # Unlike multiprocessing, loky needs no `__main__` guard in the user's script.
            processes = loky.get_reusable_executor(count, timeout=_IDLE_SECONDS, initializer=_ready)
            # They start on the first task, and can import while this process finds the prior.
            processes.submit(int)
        try:
            gibbs = executor or processes or threads
            yield Workers(gibbs, executor or threads, cancel, local=executor is None)
        except BaseException:
            cancel.set()
            threads.shutdown(wait=False, cancel_futures=True)
            if processes is not None:
                processes.shutdown(kill_workers=True)
            raise


def _ready() -> None:
    # A terminal sends Ctrl-C to every process. The parent answers it for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    import pybnp.engines.gibbs.sampler  # noqa: F401
