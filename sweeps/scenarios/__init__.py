"""What one scenario of a what-if changes, and how it turns today's site into another workload, machine and policy."""
