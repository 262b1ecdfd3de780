"""Models that learn vectors from the sequences."""
