"""JAX and Optax, imported on first use, so that loading a study or running a rollout never loads them."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        # One thread on the CPU: the other cores run rollouts, and results must not depend on how many there are.
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
        os.environ.setdefault("PJRT_NPROC", "1")
        return getattr(importlib.import_module(self._name), attribute)


jax, jnp, optax = _LazyModule("jax"), _LazyModule("jax.numpy"), _LazyModule("optax")


def jit(function: Callable[..., Any], static: tuple[int, ...] = (0,)) -> Callable[..., Any]:
    """A deferred `jax.jit`. By default it compiles once for each value of the first argument, which is a `Design`."""
    compiled = functools.cache(lambda: jax.jit(function, static_argnums=static))
    return lambda *arguments: compiled()(*arguments)


def loss_and_gradient(loss: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `loss(design, vector, ...)` so that it also returns its gradient with respect to `vector`."""
    return jit(lambda *arguments: jax.value_and_grad(loss, argnums=1)(*arguments))
