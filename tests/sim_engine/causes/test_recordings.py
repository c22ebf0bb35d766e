"""The causes against recordings of a real Slurm."""

from collections import Counter

import pytest

from benchmarks.fidelity import OWN_RECORDINGS, TODAY
from benchmarks.why import agreement, confusion, removals


@pytest.fixture
def recordings(data):
    if not (folder := data.parent / "real_slurm").is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")
    return folder


@pytest.mark.slow
def test_the_causes_at_the_dump_are_slurms_reasons(recordings):
    counts = sum(map(confusion, recordings.glob("*/snapshot-*")), Counter())
    assert counts.total() == 257
    assert agreement(counts, merges=False) > 0.95


@pytest.mark.slow
def test_the_wait_falls_without_the_largest_cause():
    (largest,) = removals(OWN_RECORDINGS / "institute" / TODAY, most=1, copies=3)
    assert (largest.cause.slurm_limit, largest.cause.account) == ("GrpTRESRunMins cpu", "genomics")
    assert largest.change < -0.3


@pytest.mark.slow
def test_a_cap_that_slurm_gained_nothing_without_holds_jobs_that_mostly_have_no_room(recordings):
    cap, cores = removals(recordings / "busy" / TODAY, most=2, copies=3)
    assert (cap.cause.slurm_limit, cap.without_room > 0.5) == ("MaxTRESPerUser gres/gpu", True)
    assert (cores.cause.resource, cores.change < -0.3) == ("cores", True)
