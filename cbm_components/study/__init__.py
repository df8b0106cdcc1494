"""A grid of training runs, and what they say about annotations and priors."""
