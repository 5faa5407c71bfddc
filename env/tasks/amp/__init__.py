"""AMP's tasks: move in the style of the clips, with or without a goal."""
