"""Turning a motion-capture take into a clip for the humanoid. `importer.import_take` does it."""
