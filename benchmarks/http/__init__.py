"""`nextitem serve` under load. All of it goes to loopback, to servers that the benchmark starts."""
