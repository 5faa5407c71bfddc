"""Kinemimic: teach a simulated character a motion-capture clip."""
