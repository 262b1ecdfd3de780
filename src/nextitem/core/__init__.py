"""What every stage shares: errors, settings, storage, and the arrays that stages hand to each other."""
