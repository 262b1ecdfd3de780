"""The evaluate stage, which alone reads test cases, and the scoring of a saved model on newer events."""
