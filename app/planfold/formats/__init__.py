"""Plans and recipes as the files that people write. The engine sees only their data."""
