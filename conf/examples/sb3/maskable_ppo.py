"""The model that train.py has saved, as a policy."""

from numpy.typing import NDArray
from sb3_contrib import MaskablePPO
from train import MODEL, OPTIONS

from schedlab import agent

model = MaskablePPO.load(MODEL, device="cpu")  # once in each process


@agent(shape=model.observation_space.shape, **OPTIONS)
def maskable_ppo(observation: NDArray, mask: NDArray) -> NDArray:
    """The action to which MaskablePPO gives the highest probability."""
    action, _ = model.predict(observation, action_masks=mask, deterministic=True)
    return action
