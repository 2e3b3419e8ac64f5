"""Networks, the decision tree and their training."""
