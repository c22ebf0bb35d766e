"""Each patch of Ray still does its job, so that an upgrade of Ray fails by the name of the patch that it breaks."""

import inspect
import os
import socket
import sys
from pathlib import Path

import pytest

from orchestrator.batch.node import HEAD, ray_node
from orchestrator.execution import ray_patches, ray_setup
from orchestrator.execution.on_ray import local_ray
from tests.support.system import run, until

pytestmark = pytest.mark.slow


def python(program, **options):
    """Patches last as long as their process, so each gets its own. It inherits the offline settings."""
    program = f"import sys; from orchestrator.execution.ray_patches import *\n{program}"
    return run(sys.executable, "-P", "-c", program, **options).stdout.strip()


def commands_under(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    own = Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0").split("\0")
    return [own, *(command for child in children for command in commands_under(child))]


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    token = tmp_path_factory.mktemp("ray") / "token"
    ray_setup.new_token(token)
    with ray_node(ray_setup.LOOPBACK, 1, 0, token, HEAD) as node:
        until(
            lambda: any(
                "runtime_env/agent" in " ".join(words[:3]) or "RuntimeEnv" in words[0]
                for words in commands_under(node.process.pid)
            )
        )
        yield node


@pytest.fixture(scope="module")
def programs(head):
    """What each process of the head runs, less its options."""
    return [" ".join(word for word in words if not word.startswith("--")) for words in commands_under(head.process.pid)]


def test_every_patch_has_a_test_of_its_name():
    patches = [name for name, item in vars(ray_patches).items() if inspect.isfunction(item)]
    patches = [name for name in patches if getattr(ray_patches, name).__module__ == ray_patches.__name__]
    assert [name for name in patches if f"test_{name}" not in globals()] == []


def test_no_other_file_uses_rays_internals():
    sources = Path(ray_patches.__file__).parents[1].rglob("*.py")
    assert [path.name for path in sources if "ray._" in path.read_text()] == ["ray_patches.py"]


def test_use_address():
    program = (
        "use_address('192.0.2.7'); import socket, ray; socket.socket = None; print(ray.util.get_node_ip_address())"
    )
    assert python(program) == "192.0.2.7"


def test_running_cluster(head):
    assert python("print(running_cluster())", env=os.environ | {"RAY_ADDRESS": head.cluster}) == head.cluster


def test_forget_token():
    import ray

    for _ in range(2):  # the second Ray refuses the token of the first
        with local_ray(1):
            assert ray.cluster_resources()["CPU"] == 1


def test_same_imports():
    program = "job = same_imports(); job._py_driver_sys_path += ['/elsewhere', sys.path[0]]; print(job._serialize())"
    serialized = python(f"{program}; print(sys.path[0])").splitlines()
    assert serialized[1] in serialized[0]
    assert "/elsewhere" not in serialized[0]


def test_no_client_server(programs):
    assert not [program for program in programs if "client" in program]
    with socket.socket() as probe:
        probe.bind((ray_setup.LOOPBACK, 10001))


def test_no_other_commands():
    program = "from ray.scripts import scripts; print(*scripts.cli.commands)"
    commands = set(python(f"no_other_commands(); {program}").split())
    assert "start" in commands
    assert not commands & {"serve", "job", "list"}


def test_no_monitors(programs):
    assert not [program for program in programs if "monitor" in program or "dashboard" in program.lower()]


def test_no_dashboard_imports():
    program = (
        "import ray\nwith no_dashboard_imports(): print(repr(ray._private.utils.get_dashboard_dependency_error()))"
    )
    assert python(f"{program}\nprint('aiohttp' in sys.modules)").split() == ["ImportError()", "False"]


def test_no_dashboard_agent(programs):
    assert [program for program in programs if program.split()[0] == "cat"]


def test_bare_ray(programs):
    assert len([program for program in programs if "IDLE" not in program and "default_worker" not in program]) == 5, (
        programs
    )


def test_on_loopback():
    """As if Ray had been imported before the offline settings. The look-up that this spares is replaced."""
    program = """from ray._private import ray_constants, services
ray_constants.ENABLE_RAY_CLUSTER, services.node_ip_address_from_perspective = True, lambda _=None: "looked-up"
with on_loopback():
    print(services.get_node_ip_address())
print(services.get_node_ip_address())"""
    assert python(program).split() == ["127.0.0.1", "looked-up"]
