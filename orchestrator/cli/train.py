"""`schedlab train`."""

from orchestrator.cli.options import Address, Agents, Changes, DryRun, FailFast, Out, StudyFile, Trace, Trials, Workers
from orchestrator.cli.sweep import prepare, run_and_publish
from sim_engine.base.errors import InputError


def train(
    study: StudyFile,
    agents: Agents = None,
    trace: Trace = None,
    trials: Trials = None,
    workers: Workers = None,
    out: Out = None,
    address: Address = None,
    changes: Changes = None,
    fail_fast: FailFast = False,
    dry_run: DryRun = False,
) -> None:
    """Train a study's agents, or resume that.

    They are then compared with its baselines on the held-out period.
    """
    plan, path = prepare(study, trace, trials, out, changes, agents)
    if not plan.study.agent_training:
        raise InputError(f"{study} has no key 'training'. Add it, or name an agent, as in --agent ppo.")
    run_and_publish(plan, path, workers, address, fail_fast, dry_run)
