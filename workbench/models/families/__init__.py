"""One folder for each built-in model family."""
