"""From the syntax trees of decorated functions to modules."""
