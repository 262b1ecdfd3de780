"""The evaluate stage, which alone reads test cases."""
