"""The columns of a manifest, besides its concepts."""

CENTER = ("x", "y", "z")
BOX = ("x0", "y0", "x1", "y1")
MASK = ("mask", "mask_label")
LESION_ID = "lesion_id"  # like the mask, not among `COLUMNS`: a stored model may have a concept of that name
COLUMNS = ("case_id", "patient_id", "image", *CENTER, "series_uid", *BOX, "pixel_mm", "malignant", "split")
# What a task file maps under `columns`.
FIELDS = tuple(name for name in (*COLUMNS, *MASK, LESION_ID) if name != "malignant")
