"""The networks, their layers, and what steps them."""
