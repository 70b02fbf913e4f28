"""From the operator's settings to what the engine is given."""
