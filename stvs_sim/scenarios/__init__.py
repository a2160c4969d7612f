"""What differs between runs: conditions, events, how they are drawn, and the dispatch."""
