"""The zero-shot baseline: concepts from a vision-language model's prompts, then a standard CBM's diagnosis head."""
