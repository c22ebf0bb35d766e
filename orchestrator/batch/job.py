"""The program of a batch job: it starts Ray on every node, runs the study, and requeues if time runs out."""

import argparse
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from orchestrator.batch.node import HEAD, ray_node, serve_as_worker
from orchestrator.batch.roll_call import RollCall
from orchestrator.batch.systems import SYSTEMS
from orchestrator.errors import BAD_INPUT, FAILED, TRY_AGAIN, ClusterLostError, RunError
from orchestrator.execution import ray_setup
from orchestrator.places import BATCH, SCRIPT
from orchestrator.processes import child_process, exit_on_signals
from orchestrator.store.lock import HEARTBEAT, SILENCE, only_writer
from sim_engine import SchedlabError

# As in sweeps.stored.folder, whose import would load the whole engine into this idle process on every node.
_MANIFEST = "manifest.json"

_ATTEMPTS = 3  # within one allocation, before trying another
_SAVE_SECONDS = 15
_BYTES_PER_JOB = 100  # of a workload, in Ray's object store


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", choices=SYSTEMS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, required=True, help="the time until the job saves and requeues")
    parser.add_argument("--max-requeues", type=int, required=True)
    parser.add_argument("--cpus", type=int)
    parser.add_argument("--host-suffix", default="")
    parser.add_argument("--fail-fast", action="store_true")
    parser.add_argument("--check", action="store_true", help="test every node first")
    parser.add_argument("--join", nargs=2, metavar=("CLUSTER", "TOKEN_FILE"), help="join the first node as a worker")
    return parser.parse_args()


def _say(message: str) -> None:
    print(f"[{time.strftime('%F %T')}] {message}", flush=True)


def _messages(token: Path) -> Path:
    """The folder for the other nodes' messages, in the attempt that has this token."""
    return token.with_suffix(".messages")


class BatchJob:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._system = SYSTEMS[arguments.scheduler]
        self._script = arguments.folder / BATCH / SCRIPT
        self._deadline = time.monotonic() + arguments.seconds
        self._signal: int | None = None
        self._preempted = False
        self.cpus = min(ray_setup.usable_cpus(), arguments.cpus or sys.maxsize)
        workloads = json.loads((arguments.folder / _MANIFEST).read_bytes())["workloads"]
        jobs = sum(own["jobs_simulated"] + sum(own.get("background", {}).values()) for own in workloads)
        self.workload_bytes = _BYTES_PER_JOB * jobs

    def _record_signal(self, number: int, frame: Any) -> None:
        self._signal = signal.SIGTERM if signal.SIGTERM in (self._signal, number) else number

    @property
    def _must_leave(self) -> bool:
        return self._signal is not None or self._preempted or time.monotonic() >= self._deadline

    def run(self) -> int:
        """Return the job's exit status."""
        for number in (signal.SIGUSR1, signal.SIGTERM):
            signal.signal(number, self._record_signal)
        self._clear_stale_lock(patience=SILENCE + 2 * HEARTBEAT)
        for _attempt in range(_ATTEMPTS):
            try:
                status = self._attempt()
            except ClusterLostError as error:
                _say(str(error))
                status = TRY_AGAIN
            with suppress(SchedlabError, OSError):
                self._clear_stale_lock(patience=0)
            if status == 0:
                _say("The job has done its work. Any messages above about killed tasks only mean that Ray was stopped.")
                return status
            if self._must_leave:
                break
            if status in (FAILED, BAD_INPUT):  # another attempt would end the same way
                return status
            _say(f"The study ended early, with status {status}.")

        if self._signal == signal.SIGTERM and not (self._preempted or self._system.is_preempted()):
            _say("Stopped by the batch system; the results so far are saved.")
        elif self._system.restarts() >= self._arguments.max_requeues:
            _say("The study is unfinished, and the job has used up its requeues. Submit it again to go on.")
        else:
            _say("The results so far are saved; requeueing.")
            try:
                if successor := self._system.requeue(self._script):
                    _say(f"Job {successor} will go on with the study.")
            except SchedlabError as error:
                _say(f"WARNING: the study is unfinished, and the job cannot requeue. Submit it again to go on. {error}")
        return TRY_AGAIN

    def _clear_stale_lock(self, patience: float) -> None:
        """Take and release the study's lock. If a killed driver left it held, other nodes would wait for it."""
        with only_writer(self._arguments.folder, patience):
            pass

    def _address_towards(self, node: str) -> str:
        suffix = self._arguments.host_suffix
        host = node + suffix if suffix else self._system.host_of(node)
        try:
            return ray_setup.address_towards(host)
        except OSError as error:
            raise RunError(f"{host} cannot be reached ({error}). Check host_suffix in the site profile.") from error

    def _attempt(self) -> int:
        """Start Ray everywhere, run the study, and end all of it. Return the study's exit status."""
        arguments, system, others = self._arguments, self._system, self._system.other_nodes()
        address = self._address_towards(others[0]) if others else ray_setup.LOOPBACK
        token = self._script.with_name(f"token-{secrets.token_hex(4)}")
        with ExitStack() as stack:
            access = ray_setup.new_token(token)
            stack.callback(token.unlink, missing_ok=True)
            _messages(token).mkdir()
            stack.callback(shutil.rmtree, _messages(token), ignore_errors=True)
            head = stack.enter_context(ray_node(address, self.cpus, self.workload_bytes, token, HEAD))
            _say(f"Job {system.job_id()}: Ray's head is {socket.gethostname()} ({head.cluster}), {self.cpus} CPUs.")

            shell = ["/bin/bash", *self._script.read_text().partition("\n")[0].split()[1:]]
            join = [*shell, str(self._script), "--join", head.cluster, str(token)]
            prefixes = system.launchers(others) if others else []
            launchers = [stack.enter_context(child_process([*prefix, *join], os.environ)) for prefix in prefixes]

            study = ["orchestrator", "sweep", str(arguments.folder), "--address", head.cluster]
            if arguments.check:
                study = ["orchestrator.batch.check", str(arguments.folder), head.cluster, str(1 + len(others))]
            command = [sys.executable, "-P", "-m", *study, *(["--fail-fast"] if arguments.fail_fast else [])]
            variables = access | {"PYTHONUNBUFFERED": "1", ray_setup.FIXED_NODES: "1"}
            driver = stack.enter_context(child_process(command, os.environ | variables))
            roll_call = RollCall(_messages(token), others, _say)
            status = self._watch(driver, head.process, launchers, roll_call)
            roll_call.listen()
            if status == 0:
                roll_call.warn()  # at the log's end, where it is seen
            return status

    def _watch(
        self,
        driver: subprocess.Popen[bytes],
        head: subprocess.Popen[bytes],
        launchers: list[subprocess.Popen[bytes]],
        roll_call: RollCall,
    ) -> int:
        while driver.poll() is None and head.poll() is None and not self._must_leave:
            if any(launcher.poll() is not None for launcher in launchers):
                launchers = [launcher for launcher in launchers if launcher.returncode is None]
                self._preempted = self._system.is_preempted()  # Slurm signals a preemption only to the job's steps
            roll_call.listen(more_may_join=bool(launchers) or self._preempted)
            time.sleep(0.2)
        if driver.poll() is None:
            driver.send_signal(signal.SIGUSR1)
            with suppress(subprocess.TimeoutExpired):
                driver.wait(_SAVE_SECONDS)
        return driver.returncode if driver.returncode == 0 or (driver.returncode and head.poll() is None) else TRY_AGAIN


def main() -> None:
    arguments = _arguments()
    try:
        job = BatchJob(arguments)
        if arguments.join:
            cluster, token = arguments.join[0], Path(arguments.join[1])
            with exit_on_signals():
                serve_as_worker(cluster, job.cpus, job.workload_bytes, token, _messages(token))
        else:
            sys.exit(job.run())
    except (SchedlabError, OSError) as error:
        sys.exit(f"Error on {socket.gethostname()}: {error}")


if __name__ == "__main__":
    main()
