"""`ray start`, told this node's address instead of looking up a route to a public server.

python -m orchestrator.batch.ray_start ADDRESS [OPTION]...
"""

import sys
from contextlib import nullcontext

from orchestrator.execution import ray_patches
from orchestrator.offline import go_offline


def main() -> None:
    go_offline()
    address, *options = sys.argv[1:]
    ray_patches.use_address(address)
    ray_patches.no_other_commands()
    from ray.scripts import scripts

    has_dashboard = "--include-dashboard=true" in options
    with ray_patches.no_client_server(), nullcontext() if has_dashboard else ray_patches.bare_ray():
        scripts.start([f"--node-ip-address={address}", *options])


if __name__ == "__main__":
    main()
