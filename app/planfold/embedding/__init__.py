"""What an `Agent` needs to live in another program: its event loops, and its graphs."""
