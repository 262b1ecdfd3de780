"""From raw files to the same three tables: events, items and triples."""
