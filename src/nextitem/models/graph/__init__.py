"""Models that learn from a knowledge graph and from the content of items."""
