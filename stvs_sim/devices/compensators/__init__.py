"""Static var compensators."""
