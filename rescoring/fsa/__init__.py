"""Batch operations on acyclic automata, on two engines."""
