"""Where in a crop each concept is seen."""
