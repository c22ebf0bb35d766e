"""Every use of Ray's internals, each with its reason. They are why Ray is pinned to one minor version.

tests/orchestrator/test_ray_patches.py has a test named after each. Those that are here for speed stay only while
`make bench ARGS=ray_patches` shows that they pay.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import Mock, patch

_AGENT = "--dashboard_agent_command="
_AGENT_PORTS = ("METRICS_AGENT_PORT_NAME", "METRICS_EXPORT_PORT_NAME", "DASHBOARD_AGENT_LISTEN_PORT_NAME")
_OTHER_COMMANDS = ("ray.serve.scripts", "ray.dashboard.modules.job.cli", "ray.util.state.state_cli")


def use_address(address: str) -> None:
    """Offline: tell Ray this node's address. Left alone, Ray finds it from the route to a public server."""
    from ray._private import ray_constants, services

    patch.object(ray_constants, "ENABLE_RAY_CLUSTER", True).start()
    patch.object(services, "node_ip_address_from_perspective", lambda _=None: address).start()


def on_loopback() -> AbstractContextManager[Any]:
    """Offline: Ray reads these settings when it is imported, which a notebook may have done before a study."""
    return patch.multiple("ray._private.ray_constants", ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)


def running_cluster() -> str:
    """Offline: the HOST:PORT that `auto` stands for, which `use_address` needs before Ray connects."""
    from ray._private import services

    return services.get_ray_address_from_environment("auto", None)


def forget_token() -> None:
    """Safety: each local Ray has a token of its own, but Ray remembers the first one that a process has read."""
    import ray

    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()  # type: ignore[attr-defined]


def same_imports() -> Any:
    """Safety: a JobConfig whose workers import what the driver does.

    Ray puts the working folder first on its workers' path, where a user's policies.py would hide our package.
    """
    from ray.job_config import JobConfig

    class SameImports(JobConfig):
        def _serialize(self) -> Any:
            ours = {os.path.realpath(path) for path in sys.path}
            self._py_driver_sys_path = [path for path in self._py_driver_sys_path if os.path.realpath(path) in ours]
            return super()._serialize()

    return SameImports()


def no_client_server() -> AbstractContextManager[Any]:
    """Safety: `ray start --head` opens a Ray Client server on the fixed port 10001, and has no switch against it."""
    return patch("ray.scripts.scripts.get_ray_client_dependency_error", lambda: ImportError("not wanted"))


def no_other_commands() -> None:
    """Speed: Ray's command line skips the commands for serving, jobs and state if they cannot be imported."""
    sys.modules.update(dict.fromkeys(_OTHER_COMMANDS))  # type: ignore[arg-type]


def no_monitors() -> AbstractContextManager[Any]:
    """Speed: do not start the dashboard's server, the autoscaler's monitor or the forwarder of logs.

    Ray starts that server even with the dashboard off, to gather usage statistics.
    """
    skip = Mock(return_value=None)
    return patch.multiple("ray._private.node.Node", start_api_server=skip, start_monitor=skip, start_log_monitor=skip)


def no_dashboard_imports() -> AbstractContextManager[Any]:
    """Speed: Ray imports all the dashboard's libraries, only to learn whether they are installed."""
    return patch("ray._private.utils.get_dashboard_dependency_error", ImportError)


def no_dashboard_agent() -> AbstractContextManager[Any]:
    """Speed and safety: a raylet insists on a dashboard agent, which opens ports on every interface.

    Record that the agent has no ports, as Ray's minimal agent does, and run `cat` in its place. `cat` ends with the
    raylet, since its input is a pipe from there.
    """
    import ray
    from ray._private import services

    start, native = services.start_ray_process, vars(ray._raylet)

    def start_without_agent(command: list[str], *arguments: Any, **options: Any) -> Any:
        if any(word.startswith(_AGENT) for word in command):
            given = dict(word.split("=", 1) for word in command if "=" in word)
            for name in _AGENT_PORTS:
                native["persist_port"](given["--session_dir"], given["--node_id"], native[name], -1)
        return start([f"{_AGENT}cat" if word.startswith(_AGENT) else word for word in command], *arguments, **options)

    return patch.object(services, "start_ray_process", start_without_agent)


@contextmanager
def bare_ray() -> Iterator[None]:
    """A node that starts in this block has only the head's database, the raylet, its workers and their set-up agent."""
    with no_monitors(), no_dashboard_imports(), no_dashboard_agent():
        yield
