"""The mechanical side of the WECC generic wind turbines."""
