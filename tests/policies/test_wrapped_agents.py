"""`@agent` against the same function in the Gymnasium environment."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow.parquet as pq
import pytest

import policies
from policies.learning.observations import ENCODINGS
from sim_engine import InputError, PolicyError, Simulation, generate_workload, simulate
from tests.support.machines import MACHINES, demanding, on
from tests.support.studies import run_here, write_study
from tests.support.system import run
from tests.support.workloads import crowded, starts

NAME = "policies:schedlab/Scheduling-v0"
BUSY = generate_workload(150, 16, load=1.2, users=4)
EFFECTS = {"failures": {"node_mtbf": "4d", "repair": "20m"}, "power": {"node_watts": 200, "spread": 0.4, "cap": 3000}}

# Each action depends on every bit of every observation so far, so any difference changes the schedule.
HASHING = """
import zlib
import numpy as np

@feature(compiled=False)
def tightness(job, cluster):
    return job.size - cluster.free + job.random

@agent(name="hashing", **{options!r})
class Hashing:
    def __init__(self, salt: int = 0):
        self.state = salt

    def __call__(self, observation, mask, info):
        facts = observation.shape, observation.dtype, mask.dtype, info["time"], info["backfilling"]
        self.state = zlib.crc32(observation.tobytes() + mask.tobytes() + repr(facts).encode(), self.state)
        return self.state % (mask.sum() if {options!r}.get("obeys_mask", True) else len(mask))
"""


def played(env, act, seed):
    (observation, info), is_over = env.reset(options={"replay_seed": seed}), False
    while not is_over:
        observation, _, is_over, _, info = env.step(act(observation, env.action_masks(), info))
    return env.result


@pytest.mark.parametrize("observation", ENCODINGS)
@pytest.mark.parametrize(
    ("workload", "options"),
    [
        (BUSY, {"window": 6, "slots": 3, "starvation": "5h", "settings": {"order": "sjf"}}),
        (on(demanding(3, 60), MACHINES["pools"])[0], {"window": 5, "features": ["tightness"], "obeys_mask": False}),
    ],
    ids=["plain", "pools"],
)
def test_it_gives_the_schedule_of_the_environment(plugin, observation, workload, options):
    options = options | {"observation": observation}
    path, effects = plugin(HASHING.format(options=options)), EFFECTS if observation == "effects" else None
    act = policies.load(path).program.main.Hashing()
    options.pop("obeys_mask", None)
    expected = played(gymnasium.make(NAME, workload=workload, effects=effects, **options), act, seed=7).attempts

    def attempts(*policy):
        return simulate(workload, policies.make(*policy), seed=7, effects=effects).attempts

    assert attempts("hashing") == expected == attempts("easy", {"backfill": "hashing"}) == attempts(path)
    assert attempts("hashing", {"backfill.salt": 1}) != expected


def test_a_copy_has_its_own_state_and_settings_overrule_those_of_training(plugin):
    plugin(HASHING.format(options={"window": 6, "settings": {"order": "weighted", "order.size": 1}}))
    simulation = Simulation(BUSY, policies.make("hashing")).run(until=BUSY.time_at(0.5))
    assert simulation.copy().result().jobs == simulation.result().jobs == simulate(BUSY, policies.make("hashing")).jobs
    assert policies.make("hashing").settings["order.size"] == 1
    assert policies.make("hashing", {"order.size": 2}).settings["order"] == "weighted"
    assert starts(BUSY, "hashing", {"order": "fcfs", "backfill.starvation": 0}) == starts(BUSY)


def test_any_callable_any_whole_number_and_random_numbers_from_the_seed(plugin):
    plugin(
        "import functools, numpy as np\n"
        "last = lambda kind, observation, mask: kind(mask.sum() - 1)\n"
        "for name, kind in {'a': int, 'b': np.uint8, 'c': np.array}.items():\n"
        "    agent(functools.partial(last, kind), name=name)\n"
        "@agent\n"
        "def drawn(observation, mask, random, most: int = 9):\n"
        "    return random.integers(min(most, mask.sum()))\n"
    )
    assert starts(BUSY, "a") == starts(BUSY, "b") == starts(BUSY, "c") != starts(BUSY)
    assert starts(BUSY, "drawn", seed=1) == starts(BUSY, "drawn", seed=1) != starts(BUSY, "drawn", seed=2)
    assert starts(BUSY, "drawn", {"backfill.most": 1}) == starts(BUSY)


@pytest.mark.parametrize(
    ("options", "action", "message"),
    [
        ("", "49", r"line 4: the agent 'mine' chose the action 49 at time \d+, but the mask allows only 0 to \d"),
        ("", "50", "line 4: .* returned 50. It must return one whole number from 0 to 49. Give @agent the options"),
        ("", "-1", "returned -1. It must"),
        ("", "1.0", "returned 1.0. It must"),
        ("", "True", "returned True. It must"),
        ("", "None", "returned None. It must"),
        ("", "np.array(0), None", "return only the action"),
        ("", "np.zeros(1, int)", r"shape \(1,\)\. .*\.item\(\)"),
        ("", "mask * 0.5", r"shape \(50,\)\. .*If those are scores"),
        ("", "seen @ np.ones(3)", r"line 6: ValueError: .* shape \(267,\), from observation='running', window=50"),
        ("", "{}['a']", "line 6: KeyError: 'a'$"),
        ("observation='nodes', shape=(104, 2)", "0", r"expects .* \(104, 2\)\. .* \(108, 2\).* depends on the machine"),
        ("observation='job'", "0", "line 4: there is no observation 'job'. Did you mean 'jobs'"),
        ("features=['gpus']", "0", "there is no feature 'gpus'. If it is one of your own"),
        ("features=[len]", "0", "a feature is given by its name"),
        ("settings={'order': 'sjff'}", "0", "Did you mean 'sjf'"),
        ("name='easy'", "0", "the name 'easy' is already taken"),
        ("shape=7", "0", "shape is 7"),
    ],
)
def test_mistakes(plugin, options, action, message):
    text = f"import numpy as np\n@agent({options})\ndef mine(seen, mask):\n    return {action}\n"
    with pytest.raises((InputError, PolicyError), match=message):
        starts(crowded(1), plugin(text))


@pytest.mark.slow
def test_a_study_keeps_the_model_and_compares_it_with_the_baselines(tmp_path):
    np.save(tmp_path / "model.npy", [0, -1.0, 0, 0, 0, 0, 0, 0])
    (tmp_path / "mine.py").write_text(
        "import pathlib, numpy as np, schedlab\n"
        "MODEL = np.load(pathlib.Path(__file__).with_name('model.npy'))\n"
        "@schedlab.agent(observation='jobs', window=400)\n"
        "def shortest(observation, mask):\n"
        "    return np.argmax(np.where(mask, observation @ MODEL, -np.inf))\n"
    )
    baselines = ["shortest", {"name": "sjf"}, "easy"]
    study = write_study(tmp_path, plugins=["mine.py"], policy=None, space=None, search=None, baselines=baselines)
    folder = run_here(study, tmp_path / "out")
    ours, sjf, easy = folder.baselines["held_out_mean_wait"].to_pylist()
    assert ours == sjf != easy
    assert (tmp_path / "model.npy").read_bytes() in [
        path.read_bytes() for path in (folder.path / "inputs/read").iterdir()
    ]


needs_sb3 = pytest.mark.skipif(
    not importlib.util.find_spec("sb3_contrib"), reason="needs sb3-contrib, which schedlab does not depend on"
)


@needs_sb3
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unconventional shape", "ignore:.*render_mode")
@pytest.mark.parametrize("observation", ENCODINGS)
def test_stable_baselines_takes_the_environment_as_it_is(observation):
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.env_checker import check_env
    from stable_baselines3.common.env_util import make_vec_env

    options = {"workload": BUSY, "observation": observation, "window": 4, "episode_jobs": 40}
    options["effects"] = EFFECTS if observation == "effects" else None
    check_env(gymnasium.make(NAME, **options))
    for env in (gymnasium.make(NAME, **options), make_vec_env(NAME, 2, env_kwargs=options)):
        infos = []
        model = MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0)
        model.learn(128, lambda local, _, infos=infos: infos.extend(local["infos"]) or True)
        assert any("metrics" in info for info in infos)
        assert not any(info["masked"] for info in infos)


@needs_sb3
@pytest.mark.slow
def test_the_example_of_maskable_ppo(tmp_path, monkeypatch):
    example = shutil.copytree(Path(__file__).parents[2] / "conf/examples/sb3", tmp_path / "sb3")
    run(sys.executable, "train.py", 2048, cwd=example)
    policy, threads = example / "maskable_ppo.py", tmp_path / "threads"
    noting = f"    with open({str(threads)!r}, 'a') as file:\n        print(torch.get_num_threads(), file=file)\n"
    policy.write_text(policy.read_text().replace("    action, _", f"{noting}    action, _") + "import torch\n")
    monkeypatch.setenv("MKL_NUM_THREADS", "2")  # as a site's modules may
    command, out = [sys.executable, "-m", "orchestrator"], tmp_path / "out"
    run(*command, "sweep", "maskable_ppo.yaml", "--workers", 2, "--out", out, cwd=example, timeout=900)
    assert set(threads.read_text().split()) == {"1"}
    assert (example / "model.zip").read_bytes() in [path.read_bytes() for path in (out / "inputs/read").iterdir()]

    program = policies.load(policy).program.main
    held_out = generate_workload(8000, 128, load=0.85).split(0.6)[1]
    env = gymnasium.make(NAME, workload=held_out, **program.OPTIONS)
    expected = played(env, lambda observation, mask, _: program.maskable_ppo(observation, mask), seed=0)
    assert simulate(held_out, policies.make("maskable_ppo")).jobs == expected.jobs
    assert pq.read_table(out / "trials.parquet")["held_out_jobs"].to_pylist() == [len(held_out)]

    shutil.rmtree(example)
    assert json.loads(run(*command, "rerun", out, 0, "--json").stdout)
