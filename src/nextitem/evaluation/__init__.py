"""The one evaluator: ranks over the whole catalogue, and the metrics made from them."""
