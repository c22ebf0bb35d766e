from policies.common.demands import (  # noqa: F401
    PROCESSORS,
    Demands,
    amount_of,
    count_use,
    demands_of,
    no_demands,
    resource_names,
    share_of,
)
