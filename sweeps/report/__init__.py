"""Reports, made from a study folder alone."""
