"""What a study stores in its folder, and how that is read again."""
