"""Train sb3-contrib's MaskablePPO on the training period of maskable_ppo.yaml: python train.py [STEPS [LOG]]."""

import sys
from pathlib import Path

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import schedlab

OPTIONS = {"observation": "history", "window": 16, "starvation": "1d"}  # the policy needs the same
MODEL = Path(__file__).with_name("model.zip")


def main(steps: str = "40000", log: str = "") -> None:
    workload = schedlab.read_workload(log) if log else schedlab.generate_workload(8000, machine_size=128, load=0.85)
    training, _ = workload.split(0.6)  # as `periods.train` in the study, which measures on the rest

    def environment() -> gymnasium.Env:
        episodes = {"workload": training, "episode_jobs": 128, "reward": "mean_bounded_slowdown"}
        return gymnasium.make("schedlab/Scheduling-v0", **episodes, **OPTIONS)

    torch.set_num_threads(1)
    envs = VecNormalize(DummyVecEnv([environment] * 8), norm_obs=False, gamma=1.0)  # it scales only the rewards
    model = MaskablePPO("MlpPolicy", envs, n_steps=256, batch_size=256, gamma=1.0, seed=0, device="cpu")
    model.learn(int(steps)).save(MODEL)


if __name__ == "__main__":
    main(*sys.argv[1:])
