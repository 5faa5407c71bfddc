"""Characters, clips, physics engines and tasks. NumPy and a simulator; no torch, no MPI."""
