"""Putting the humanoid's motion on a user's own skeleton or skinned character."""
