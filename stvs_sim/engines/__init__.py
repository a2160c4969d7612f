"""The two engines, behind the one interface of `contract`."""
