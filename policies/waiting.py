from policies.common.waiting import waited  # noqa: F401
