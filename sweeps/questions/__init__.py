"""What the answers to `why`, `whatif` and `when` share: groups of jobs, plain words, and how far to trust them."""
