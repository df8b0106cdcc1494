"""A reader study: who reads what and in which way, and what came of it."""
