"""Long work that runs by itself: the board of tasks, and goals."""
