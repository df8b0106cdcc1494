"""The public collections, CBIS-DDSM and LIDC-IDRI: from a download to a manifest and crops."""
