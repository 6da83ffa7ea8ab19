"""Random tensor functions, whose reference is the same function without its decorator."""
