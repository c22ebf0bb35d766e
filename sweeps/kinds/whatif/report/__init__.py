"""The answer of a what-if study. It is made from the stored results alone."""
