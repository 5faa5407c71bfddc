"""What DeepMimic's own arg files, agent files and checkpoints mean here."""
