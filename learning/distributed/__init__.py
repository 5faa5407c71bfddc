"""Everything that crosses from one rank to another."""
