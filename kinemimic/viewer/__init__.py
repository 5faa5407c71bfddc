"""Watching a policy or a clip: in a browser, or as a recording."""
