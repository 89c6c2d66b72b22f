"""Takes messages in, runs their turns in order, and delivers what is owed."""
