"""The name under which tests/test_docs.py imports the vector environment."""

from policies.learning.environment import SchedulingVectorEnv  # noqa: F401
