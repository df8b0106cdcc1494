"""Lesions drawn from the definitions of their concepts."""
