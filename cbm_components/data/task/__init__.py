"""The task file: what a bundle's concepts are, and how a lab's own sheet records them."""
