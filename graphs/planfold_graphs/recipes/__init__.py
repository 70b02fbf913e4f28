"""Named plans with parameters: making one from a run, and making a request from one."""
