"""The weekly job: choose the best run, train it on all events, and write its lists."""
