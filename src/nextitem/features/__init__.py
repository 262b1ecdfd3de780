"""Vectors for the items' text and pictures. They depend on no event, and so on no split."""
