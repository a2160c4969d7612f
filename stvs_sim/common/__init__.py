"""What every layer shares: errors, validation, files, the cache and the plumbing of commands."""
