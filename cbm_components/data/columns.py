"""The columns of a manifest, besides its concepts."""

CENTER = ("x", "y", "z")
BOX = ("x0", "y0", "x1", "y1")
MASK = ("mask", "mask_label")
COLUMNS = ("case_id", "patient_id", "image", *CENTER, "series_uid", *BOX, "pixel_mm", "malignant", "split")
FIELDS = tuple(name for name in (*COLUMNS, *MASK) if name != "malignant")  # what a task file maps under `columns`
