import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim_engine.logs.formats.slurm_requests import with_requests
from sim_engine.logs.formats.submit_lines import SubmitLines


def asked(tracked=np.nan, **fields):
    """Of a job on three nodes, beside one that says nothing."""
    batch = {"job_id": pa.array(["7_2", "8"]), "nodes": np.array([3.0, 1.0]), "gpus": np.array([tracked, np.nan])}
    lines = SubmitLines(pa.array([fields["submitline"], ""])) if "submitline" in fields else None
    batch["size"] = np.array([6.0, 1.0])
    batch = with_requests(batch, lambda name: pa.array([fields[name], ""]) if name in fields else None, lines)
    assert not batch["gpus"][1] > 0
    return np.nan_to_num(batch["gpus"][0]), *(batch[key][0].as_py() if key in batch else "" for key in TEXTS)


TEXTS = ("gpu_type", "partitions")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sbatch --gres=gpu:2 job.sh", (6, "", "")),
        ("sbatch --parsable -t 5 --gres nvme:1,gpu:A100 job.sh", (3, "a100", "")),
        ("sbatch --exclusive --gres=gpu:3090:2 -p a,b job.sh", (6, "3090", "a,b")),
        ("srun --pty -G4 -pa,b bash", (4, "", "a,b")),
        ("salloc --gpus v100:2 --partition=gpu", (2, "v100", "")),
        ("sbatch --gpus-per-node=a100:1,v100:1 job.sh", (6, "", "")),
        ("sbatch -n 5 --gpus-per-task=2 job.sh", (10, "", "")),
        ("sbatch --ntasks-per-node=4 --gpus-per-task=1 job.sh", (12, "", "")),
        ("sbatch --gres=gpumem:20 job.sh", (0, "", "")),
        ("sbatch --requeue job.sh --gpus 4 -p 1,2", (0, "", "")),
        ("sbatch --wrap=train --gpus 4", (0, "", "")),
    ],
)
def test_the_submit_line_up_to_the_script(line, expected):
    assert asked(submitline=line) == expected


def test_tres_goes_first_and_only_a_requested_type_binds():
    assert asked(2, reqtres="cpu=1,gres/gpu:a100=2,gres/gpu=2", submitline="sbatch -G v100:8 x") == (2, "a100", "")
    assert asked(2, reqtres="cpu=1,gres/gpu=2", allocgres="gpu:v100:2") == (2, "", "")
    assert asked(reqgres="gpu:k80:2") == (2, "k80", "")
    assert asked(allocgres="7696487:3(IDX:0,2-3)") == (3, "", "")


@given(st.lists(st.sampled_from(["-G", "--gpus", "--gpus-per-task", "--gres", "-n", "-p", "gpu", *"=:,- 92²"])))
def test_any_line_gives_a_count(pieces):
    assert asked(submitline="sbatch " + "".join(pieces))[0] >= 0
