"""The knowledge graph: building it, and walking on it."""
