"""One engine for each Ray actor, behind one `Engine`. Only `cluster` imports Ray."""
