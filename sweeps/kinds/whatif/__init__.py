"""Named changes to a site, each compared with today on the same copies of its log."""
