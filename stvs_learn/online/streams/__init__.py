"""Live streams: their health, their merging by timestamp, and the standing service."""
