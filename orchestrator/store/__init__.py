"""Writing a study's folder. `sweeps.stored.folder` reads it."""
