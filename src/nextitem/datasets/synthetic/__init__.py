"""Generated data. It shows that code works, never that a model is good."""
