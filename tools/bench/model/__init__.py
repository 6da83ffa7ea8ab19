"""Whole models, with their own norms and with normc's."""
