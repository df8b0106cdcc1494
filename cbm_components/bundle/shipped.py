from cbm_components.shipped import BUNDLES, TASKS, find_bundle, shipped_bundle

__all__ = ["BUNDLES", "TASKS", "find_bundle", "shipped_bundle"]
