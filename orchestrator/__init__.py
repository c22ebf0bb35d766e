"""Where studies run and land: Ray, the result store, MLflow, batch systems and the command line."""
