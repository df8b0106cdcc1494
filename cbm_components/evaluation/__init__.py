"""A model validated on a labeled cohort: what `cbm evaluate` and `evaluate.json` run."""
