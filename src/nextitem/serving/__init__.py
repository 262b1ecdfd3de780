"""Answer queries with a saved model."""
