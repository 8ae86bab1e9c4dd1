"""From modules to Python that parses back to equal ones."""
