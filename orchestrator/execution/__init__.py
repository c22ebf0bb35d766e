"""Running tasks: in this process, or on Ray actors."""
