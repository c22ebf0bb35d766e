"""Turning a user's class or function into an effect, with the machinery that `policies.stages` has for stages.

- `declaration.effect` makes it an `EffectKind`, and `scope` calls its methods.
- `world` is what those methods are given. Its kernels are in `actions`, and those of gates in `gating`.
- `events` turns the engine's events into calls.
"""
