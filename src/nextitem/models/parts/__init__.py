"""What models share: their base classes, batches, layers, and the saved form."""
