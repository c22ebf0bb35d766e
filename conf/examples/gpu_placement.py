"""A placement that keeps GPUs usable: it avoids taking the cores that a node's free GPUs would need."""

from schedlab import Job, Node, placement


@placement
def keep_gpus_usable(job: Job, node: Node, cores_per_gpu: float = 2.0) -> float:
    """The nodes on which the job strands the fewest GPUs, and of those the fullest."""
    cores_left = node.free_cores - job.size / job.nodes
    gpus_left = node.free_gpus - job.gpus / job.nodes
    stranded = max(0.0, gpus_left - cores_left / cores_per_gpu)
    return stranded * node.cores + cores_left / node.cores
