"""Several engine cores, one in each Ray actor, behind one `Engine`. Only `cluster` imports Ray."""
