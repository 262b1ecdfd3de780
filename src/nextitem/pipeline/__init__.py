"""params.yaml, the declaration of each stage, and all that reads them: DVC, check, add, fit, refit and tune."""
