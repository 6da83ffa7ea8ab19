"""Norms over other axes than the last: group, instance, batch and channels-first norms."""
