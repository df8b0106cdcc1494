"""What makes a folder a bundle of ours: its settings, metadata and weights."""
