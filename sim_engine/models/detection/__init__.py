"""Finding faulty nodes in sensor readings, and flipped bits in arrays. docs/detection.md describes both."""
