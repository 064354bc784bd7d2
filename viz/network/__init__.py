"""A network as a frozen graph: recording it, naming its layers, cutting and rewriting it."""
