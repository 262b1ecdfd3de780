"""Item vectors that are learned before any recommender."""
