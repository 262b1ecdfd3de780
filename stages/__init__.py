"""One script for each DVC stage. Their work is done by the installed nextitem."""
