"""What a procedure is, how it is interpreted, and where it is stored."""
