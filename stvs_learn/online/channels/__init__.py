"""Which channel of a file or a stream is which bus, and how it becomes per unit."""
