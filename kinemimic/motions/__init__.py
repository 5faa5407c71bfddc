"""Motions from and to files of any kind."""
