"""The `serve` command, which answers over HTTP."""

import ipaddress
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from convdoc.commands.ask import Expert
from convdoc.commands.inspect import Location
from convdoc.commands.scratch import model_in
from convdoc.config import JUDGE
from convdoc.corpus.reading import CorpusReader
from convdoc.engine.failures import known_cause, summarize_error
from convdoc.errors import ConvdocError
from convdoc.extras import require_extra
from convdoc.jobfile import locate, locate_model

_APPLICATION = "convdoc"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _load(make: Callable[[], Expert], threads: int | None) -> Expert:
    import torch

    if threads:  # Ray gives an actor as many threads as it reserves CPUs
        torch.set_num_threads(threads)
    return make()


@contextmanager
def _explain_start_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise known_cause(error) or ConvdocError(
            f"the service did not start ({summarize_error(error)}); if the machine is overloaded, "
            "end other processes or lower --replicas, and run the same command again"
        ) from error


@contextmanager
def serving(
    model: Location,
    documents: Location,
    host: str = "127.0.0.1",
    port: int = 8000,
    replicas: int = 1,
    judge: Location = JUDGE,
    min_confidence: float = 0.0,
) -> Iterator[str]:
    """Serves for the duration of the block, and yields the address. The token comes from
    CONVDOC_TOKEN, and the cluster from RAY_ADDRESS; without one, Ray is embedded."""
    require_extra("serve")
    token = os.environ.get("CONVDOC_TOKEN") or None
    if not token and not _is_loopback(host):
        raise ConvdocError(
            f"other machines could reach {host}; set CONVDOC_TOKEN to a secret first"
        )
    model, documents = model_in("model", model, "reader"), locate("documents", documents)
    CorpusReader(documents)  # reports unreadable documents before Ray starts

    import ray
    from ray import serve

    from convdoc.engine.cluster import connected
    from convdoc.engine.shared import local_model
    from convdoc.models.stored import load_reader_settings
    from convdoc.service.deployments import application

    load_reader_settings(local_model(model))
    with connected():
        resources, alone = ray.cluster_resources(), len(ray.nodes()) == 1
        kind = "GPU" if resources.get("GPU") else "CPU"
        if not 1 <= replicas <= resources[kind]:
            raise ConvdocError(
                f"replicas: the cluster has room for 1 to {resources[kind]:.0f}, one on each {kind}"
            )
        if alone:
            try:
                socket.create_server(
                    (host, port), family=socket.getaddrinfo(host, port)[0][0]
                ).close()
            except (OSError, OverflowError) as error:
                raise ConvdocError(f"cannot listen on {host}:{port}: {error}") from None
        threads = int(resources["CPU"]) // replicas if alone and kind == "CPU" else None
        make = partial(Expert, model, documents, locate_model("judge", judge), min_confidence)
        load = partial(_load, make, threads)
        quiet = {"enable_access_log": False, "log_level": "WARNING"}
        try:
            with _explain_start_failure():
                serve.start("HeadOnly", {"host": host, "port": port}, logging_config=quiet)
                deployments = application(load, documents, token, replicas, kind == "GPU")
                serve.run(deployments, name=_APPLICATION)
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
        finally:
            if serve.status().applications.keys() <= {_APPLICATION}:
                serve.shutdown()
            else:  # the cluster's other applications go on
                serve.delete(_APPLICATION)
