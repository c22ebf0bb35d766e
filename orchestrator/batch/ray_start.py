"""`ray start`, told this node's address instead of looking up a route to a public server.

python -m orchestrator.batch.ray_start ADDRESS [OPTION]...
"""

import sys

from orchestrator.execution.ray_setup import use_address
from orchestrator.offline import go_offline


def main() -> None:
    go_offline()
    address, *options = sys.argv[1:]
    use_address(address)
    from ray.scripts import scripts

    # Otherwise a head opens a Ray Client server on the fixed port 10001.
    scripts.get_ray_client_dependency_error = lambda: ImportError("not wanted")
    scripts.start([f"--node-ip-address={address}", *options])


if __name__ == "__main__":
    main()
