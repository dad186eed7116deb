"""Joins a Ray cluster, or starts an embedded one that listens on loopback and contacts nothing.

A Ray head asks the cloud metadata addresses about its host, even with usage statistics off,
unless ~/ray_bootstrap_config.yaml exists. So the embedded head gets a private HOME that has one.
"""

import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from convdoc.engine.failures import summarize_error
from convdoc.errors import ConvdocError

_EXIT_SECONDS = 2
# Ray Data's default autoscaler orders GPU nodes beyond a dataset's resource limits.
_RAY_DATA_ENVIRONMENT = {"RAY_DATA_CLUSTER_AUTOSCALER": "V2"}
_WORKER_ENVIRONMENT = _RAY_DATA_ENVIRONMENT | {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # or transformers asks the Hub to convert old weights
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",  # a checkpoint and a run's end wait for this poll
}
_EMBEDDED_ENVIRONMENT = {
    # Ray Train asks the dashboard about its controller. Without an address of its own it would
    # look for another cluster's dashboard; with a scheme that Ray lacks, it stops asking.
    "RAY_API_SERVER_ADDRESS": "no_dashboard://embedded",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    # Ray's default timeouts are too short for a loaded machine, and the only node cannot be lost.
    "RAY_gcs_server_port_wait_time_s": "300",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_health_check_failure_threshold": "100",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "300",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "60",
}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for the duration of the block."""
    previous = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _reload_ray_settings(is_cluster_enabled: bool, is_uv_hook_enabled: bool) -> None:
    """Sets Ray's bind address and its hook for `uv run`, and reloads its authentication mode.

    Ray reads all three from the environment on import, which may have happened long before, and has
    no public way to reload them.
    """
    ray_constants.ENABLE_RAY_CLUSTER = is_cluster_enabled
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = is_uv_hook_enabled
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def private_head() -> Iterator[str]:
    """Sets the variables that isolate a new Ray head, and yields the HOME to start it in."""
    private = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, it binds loopback on Linux
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    # TMPDIR may be too long: Ray puts its sockets here, and a socket path is limited to 107 bytes.
    root = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="convdoc", dir=root, ignore_cleanup_errors=True) as home,
        environment(private),
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield home


def _shut_down_embedded(home: str) -> None:
    """Ends the Ray that keeps its files in `home`, even if it has only partly started.

    Its workers are killed, since Ray would wait for their current computation.
    """
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(home in argument for argument in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=_EXIT_SECONDS)


@contextmanager
def _embedded() -> Iterator[None]:
    if not shutil.which("bash"):  # Ray would retry for six minutes, then fail with no reason
        raise ConvdocError("Ray starts its workers through bash, which is not on the PATH")
    with ExitStack() as stack:
        previous = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
        stack.callback(_reload_ray_settings, *previous)
        home = stack.enter_context(private_head())
        stack.enter_context(environment(_EMBEDDED_ENVIRONMENT))
        # The hook would upload the current directory and build its environment again.
        _reload_ray_settings(is_cluster_enabled=False, is_uv_hook_enabled=False)
        variables = _WORKER_ENVIRONMENT | {"HOME": str(Path.home())}
        stack.callback(_shut_down_embedded, home)
        try:
            with environment({"HOME": home}):
                ray.init(
                    "local",
                    include_dashboard=False,
                    runtime_env={"env_vars": variables},
                    _temp_dir=home,  # the public RAY_TMPDIR would lengthen the sockets' paths
                )
        except Exception as error:
            raise ConvdocError(
                f"Ray did not start ({summarize_error(error)}); if the machine is overloaded, end "
                "other processes and run the same command again, or set RAY_ADDRESS to a cluster"
            ) from error
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        # Without this override, Ray refuses a variable that the submitted job also sets.
        with environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
            ray.init(address, runtime_env={"env_vars": _WORKER_ENVIRONMENT})
    except (ConnectionError, ValueError) as error:
        raise ConvdocError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def connected(address: str | None = None) -> Iterator[None]:
    """Connects to the cluster at `address` or RAY_ADDRESS, or else starts an embedded cluster.

    If the caller has already initialized Ray, that connection is used and left open.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        stack.enter_context(environment(_RAY_DATA_ENVIRONMENT))
        if not ray.is_initialized():
            on_termination = signal.getsignal(signal.SIGTERM)
            stack.enter_context(_joined(address) if address and address != "local" else _embedded())
            if callable(on_termination) and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_termination)  # ray.init replaced the handler
        yield
