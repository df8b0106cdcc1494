"""A reader reviews, corrects and teaches a model: the MONAI Label app, its page and its store."""
