"""The top k of a block of scores, and the metrics made from ranks. Nothing here knows a model."""
