"""What is in a layer: its filters and its activations."""
