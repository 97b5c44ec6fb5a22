"""What follows a set of moves, and what the cluster then looks like."""
