"""What every kind of study promises about an interruption."""

from sweeps.loading import load_plan, reload_plan
from sweeps.stored.folder import SIMULATIONS
from tests.support.studies import run_here, run_interrupted, tables


def whole_and_resumed(study, folder, at, more_trials=None):
    """Two folders of one study, of which the second was stopped at simulation `at`. They must hold the same."""
    whole = run_here(study, folder / "whole")
    resumed, begun = run_interrupted(study, folder / "resumed", at)
    assert begun == 1 + len(set(whole.read(SIMULATIONS)["task_id"].to_pylist()))
    assert tables(resumed.path) == tables(whole.path)
    assert reload_plan(whole, more_trials).fingerprint == load_plan(study).fingerprint
    return whole, resumed
