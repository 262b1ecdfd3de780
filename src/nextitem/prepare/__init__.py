"""From the events table to ordered sequences of integers, cut into train, validation and test."""
