"""The parts of `cascade`: counts from the events, the features made of them, and the trees that weigh those."""
