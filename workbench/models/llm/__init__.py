"""A language model as the source of the text."""
