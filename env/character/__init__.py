"""What a character is, and where its links are."""
