"""Clips: sampling, checking, repairing and varying them, and the reference that follows them."""
