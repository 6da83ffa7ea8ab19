"""Functions as users write them, beside their own limits and torch.compile."""
