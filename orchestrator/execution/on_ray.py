"""The pool on Ray: a local Ray that starts by itself, or an existing cluster."""

import logging
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from typing import Any

from orchestrator.errors import ClusterLostError, RunError
from orchestrator.execution import ray_patches, ray_setup
from orchestrator.execution.actor import SimulationActor
from orchestrator.execution.pool import OtherFilesError, Pool, WorkerLostError
from orchestrator.offline import RAY_RESOURCES, go_offline
from orchestrator.processes import setting_variables
from orchestrator.provenance import code_digest
from sim_engine import InputError
from sweeps.evaluation.tasks import Evaluator, Outcome, Work
from sweeps.study.plan import Plan

go_offline()
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # no stray call may start a Ray without these settings

import ray  # noqa: E402

_START_ATTEMPTS = 3  # Ray's start-up timeouts are fixed, and fire on a loaded machine
_HEAD_SECONDS = 45  # Ray itself ends the process after 60
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_pool(plan: Plan, workers: int | None, address: str | None) -> Iterator[Pool]:
    Evaluator(plan).warm_up()  # the actors then find the machine code in the disk cache
    room = sum(workload.jobs.nbytes for workload in plan.workloads)
    cluster: AbstractContextManager[None] = nullcontext()  # a Ray that this process has started is used as it is
    may_grow = bool(address or ray.is_initialized()) and ray_setup.FIXED_NODES not in os.environ
    if not ray.is_initialized():
        cluster = join_ray(address) if address else local_ray(workers or ray_setup.usable_cpus(), room)
    with cluster, pool_on_current_ray(plan, workers, isinstance(cluster, nullcontext), may_grow) as pool:
        yield pool


@contextmanager
def pool_on_current_ray(
    plan: Plan, workers: int | None, frees_cpus: bool = False, may_grow: bool = False
) -> Iterator[Pool]:
    """`frees_cpus` ends the actors on leaving, for a Ray that stays connected. `may_grow` is as for `Pool`."""
    with closing(RayTransport(plan)) as transport:
        try:
            yield Pool(transport, workers, plan.study.limits.timeout, may_grow)
        finally:
            if frees_cpus:
                transport.stop_all()


@contextmanager
def local_ray(cpus: int, room: int = 0) -> Iterator[None]:
    """A Ray on loopback with a token of its own and `room` bytes for shared data. Its processes end with this one."""
    with ExitStack() as stack:
        folder = stack.enter_context(ray_setup.short_folder())
        stack.enter_context(setting_variables(ray_setup.new_token(folder / "token")))
        stack.enter_context(ray_patches.on_loopback())
        stack.callback(ray_patches.forget_token)
        stack.callback(ray.shutdown)
        ray_patches.forget_token()
        for attempts_left in reversed(range(_START_ATTEMPTS)):
            try:
                with setting_variables(ray_setup.node_environment(folder)), ray_patches.bare_ray():
                    ray.init(
                        address="local",
                        num_cpus=cpus,
                        num_gpus=0,
                        resources=dict(RAY_RESOURCES),
                        object_store_memory=ray_setup.OBJECT_STORE_BYTES + 2 * room,
                        include_dashboard=False,
                        _temp_dir=str(folder),
                        _node_ip_address=ray_setup.LOOPBACK,
                        job_config=ray_patches.same_imports(),
                        **_QUIET,
                    )
                break
            except Exception as error:
                ray.shutdown()
                if not attempts_left:
                    raise RunError(f"Ray did not start ({error}). Try again, or use --workers 0.") from error
        yield


@contextmanager
def join_ray(address: str) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    if address != "auto" and ("/" in address or not host or not port.isdigit() or int(port) > 65535):
        source = "RAY_ADDRESS" if os.environ.get("RAY_ADDRESS") == address else "--address"
        raise InputError(f"{source} is {address!r}; give HOST:PORT of the head, or auto, on a node of the cluster.")
    try:
        if address == "auto":
            address = ray_patches.running_cluster()
            host, _, port = address.rpartition(":")
        socket.create_connection((host, int(port)), timeout=20).close()  # Ray would retry for minutes
        ray_patches.use_address(ray_setup.address_towards(host))
        ray.init(address=address, job_config=ray_patches.same_imports(), **_QUIET)
    except (OSError, ray.exceptions.RayError) as error:
        raise ClusterLostError(f"the Ray cluster at {address} cannot be joined: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


class RayTransport:
    """A call to a dead Ray head blocks for a minute. A thread makes such calls, so that the driver can still save."""

    def __init__(self, plan: Plan) -> None:
        _ = plan.code  # computed here, so that the plan carries the driver's versions to the actors
        self._plan = ray.put(plan)  # with the workloads, and the user's programs and their records so far
        self._records = [program.record for program in plan.programs]
        self._in_plan = [len(record.answers) for record in self._records]
        self._answers_sent: dict[Any, list[int]] = {}  # per actor, how much of each record it has
        self._actor: Any = ray.remote(num_cpus=1)(SimulationActor)
        self._cpus = int(ray.cluster_resources().get("CPU", 0))
        self._asked = time.monotonic()
        self._head_thread: threading.Thread | None = None
        self._handles: list[Any] = []
        self._to_kill: deque[Any] = deque()

    def capacity(self) -> int:
        if not (self._head_thread and self._head_thread.is_alive()):
            self._head_thread = threading.Thread(target=self._ask_head, daemon=True)
            self._asked = time.monotonic()
            self._head_thread.start()
        elif time.monotonic() - self._asked > _HEAD_SECONDS:
            raise ClusterLostError(f"Ray's head has not answered for {_HEAD_SECONDS} s. The same command resumes.")
        return self._cpus

    def _ask_head(self) -> None:
        with suppress(ray.exceptions.RayError, ValueError):
            while self._to_kill:
                ray.kill(self._to_kill.popleft())
            self._cpus = int(ray.cluster_resources().get("CPU", 0))

    def close(self) -> None:
        if self._head_thread:
            self._head_thread.join(2)

    def start(self) -> Any:
        self._handles.append(self._actor.remote(self._plan, code_digest()))
        return self._handles[-1]

    def stop_all(self) -> None:
        with suppress(ray.exceptions.RayError, ValueError):
            while self._handles:
                ray.kill(self._handles.pop())

    def stop(self, handle: Any) -> None:
        self._to_kill.append(handle)
        self._answers_sent.pop(handle, None)

    def call(self, handle: Any, tasks: Sequence[Work]) -> Any:
        sent, known = self._answers_sent.get(handle, self._in_plan), [len(record.answers) for record in self._records]
        if sent == known:
            return handle.run.remote(tasks)
        self._answers_sent[handle] = known
        additions = [record.after(count) for record, count in zip(self._records, sent, strict=True)]
        return handle.run.remote(tasks, additions)

    def wait(self, calls: list[Any], timeout: float) -> list[Any]:
        if not calls:
            time.sleep(timeout)
            return []
        first, others = ray.wait(calls, timeout=timeout)
        return first + ray.wait(others, num_returns=len(others), timeout=0)[0] if first and others else first

    def answer(self, call: Any) -> tuple[list[Outcome], float]:
        try:
            outcomes, seconds, guesses = ray.get(call)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise InputError(str(error.cause)) from error
            raise RunError(f"a worker failed: {type(error.cause).__name__}: {error.cause}") from error
        except ray.exceptions.RayError as error:
            raise WorkerLostError(str(error)) from error
        for record, own in zip(self._records, guesses, strict=True):
            if any(record.differences(own)):  # stop at the first, since later reads may follow from a wrong guess
                raise OtherFilesError
        return outcomes, seconds
