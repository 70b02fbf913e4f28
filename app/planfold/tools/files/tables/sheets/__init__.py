"""Finding the tables among the rows of a CSV file or a sheet."""
