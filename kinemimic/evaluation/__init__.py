"""What a policy can do: its score, the pushes that it survives, and its motion."""
