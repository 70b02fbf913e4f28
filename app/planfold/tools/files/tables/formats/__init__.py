"""Getting the rows out of each kind of file."""
