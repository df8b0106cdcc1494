"""From a manifest and its image files to batches of lesion crops."""
