"""Robots: from MJCF or URDF to a character, their motion files, and the way back."""
