"""Making pictures by following gradients: one loop, and the recipes on it."""
