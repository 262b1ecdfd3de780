"""The weekly job: choose the best run, train it on all events, write its lists, and publish both."""
