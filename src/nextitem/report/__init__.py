"""What the runs found, for people to read."""
