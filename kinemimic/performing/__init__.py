"""Making a take physical with no policy of its own: a search, and what it falls back on."""
