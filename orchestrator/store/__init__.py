"""Writing a study's folder. `sweeps.folder` reads it."""
