"""MLflow, as a view of study folders that can be rebuilt from them."""
