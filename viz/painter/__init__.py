"""Fast style transfer: a small network that learns one style, and then paints any picture in one pass."""
