"""Where a search runs: on this machine's cores, or on a Dask cluster whose workers need share no disk."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from joblib import Parallel, delayed

from facewire_common.errors import ConfigError, LinkError
from facewire_common.vision.network import Description
from facewire_lab.experiments.cache import code_digest
from facewire_lab.experiments.dataset import Dataset
from facewire_lab.experiments.networks import network_accuracies
from facewire_lab.experiments.splits import Protocol

if TYPE_CHECKING:
    from distributed import Client

Outcome = tuple[Description, list[float]]
"""A network and its accuracy on each split."""
Workers = Callable[[Sequence[Description], Dataset, Protocol], Iterator[Outcome]]
"""Yields each network's outcome as soon as it is known."""

CONNECT_TIMEOUT_S = 20


@contextmanager
def open_workers(scheduler: str | None, jobs: int | None) -> Iterator[Workers]:
    """Raises LinkError if the scheduler cannot be reached or has no workers."""
    if scheduler is None:
        yield partial(_run_on_cores, jobs or -1)
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise LinkError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}); give the address that `dask scheduler` prints"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise LinkError(f"the scheduler has no workers; start some with: dask worker {scheduler}") from None
        yield partial(_run_on_cluster, client)


def _evaluate(network: Description, dataset: Dataset, protocol: Protocol, digest: str) -> Outcome:
    if digest != code_digest():
        raise ConfigError("a worker runs other code than this machine; install the same release of Facewire on all")
    return network, network_accuracies(network, dataset, protocol)


def _run_on_cores(
    jobs: int, networks: Sequence[Description], dataset: Dataset, protocol: Protocol
) -> Iterator[Outcome]:
    # With no memory mapping, joblib writes no faces to a temporary directory.
    run = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    yield from run(delayed(_evaluate)(network, dataset, protocol, code_digest()) for network in networks)


def _run_on_cluster(
    client: Client, networks: Sequence[Description], dataset: Dataset, protocol: Protocol
) -> Iterator[Outcome]:
    from distributed import KilledWorker, as_completed
    from distributed.client import FutureCancelledError

    # Each worker gets the crops once, and one that joins later fetches them from the others.
    [shared] = client.scatter([dataset], broadcast=True, hash=False, direct=False)
    futures = [client.submit(_evaluate, network, shared, protocol, code_digest(), pure=False) for network in networks]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
    except (KilledWorker, FutureCancelledError, OSError) as error:
        raise LinkError(
            f"the cluster failed ({error}); check its workers' logs and memory, then run this again to resume"
        ) from None
