"""Build the knowledge graph."""
