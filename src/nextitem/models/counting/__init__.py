"""Models that count or solve, and need no gradients."""
