"""Load shedding: a learnt policy, its rivals, and its advice. Only what learns or compares loads the simulator."""
