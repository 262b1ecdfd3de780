"""What stages hand each other: ragged arrays, logs, queries, splits, graphs and features."""
