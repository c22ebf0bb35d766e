"""The ledgers: compiled accounts of what is free, now and in future, on a described machine."""
