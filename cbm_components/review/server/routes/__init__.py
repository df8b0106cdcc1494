"""The routes that we answer ourselves: the review page with what it needs, and MONAI Label's `/train`."""
