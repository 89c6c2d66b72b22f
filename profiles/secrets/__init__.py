"""Where secrets come from, and keeping them out of everything else."""
