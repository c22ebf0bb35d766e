"""The name under which `effects.resilience.outages` imports `add`."""

from sim_engine.core.timelines import add as change

__all__ = ["change"]
