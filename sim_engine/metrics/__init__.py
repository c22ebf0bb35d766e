"""What is measured of a replay, and how."""
