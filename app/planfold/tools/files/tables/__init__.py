"""Data files as SQL tables: each is read once into Parquet, which queries then use."""
