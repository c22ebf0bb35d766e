"""Finding faulty nodes in sensor readings, and flipped bits in arrays."""
