"""A grid as records, with a case's loads and plants on it; its network, topology and power flow."""
