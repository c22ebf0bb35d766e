"""One node of a Ray cluster for tests: ray_node.py ADDRESS TOKEN_FILE ANNOUNCEMENT_FILE [OPTION]..."""

import sys
from pathlib import Path

from orchestrator.batch.node import ray_node
from orchestrator.processes import exit_on_signals

address, token, announcement, *options = sys.argv[1:]
with exit_on_signals(), ray_node(address, 1, 0, Path(token), options) as node:
    Path(announcement).write_text(node.cluster)
    node.process.wait()
