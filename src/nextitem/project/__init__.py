"""The ways to run the stages: a DVC project, or `fit`."""
