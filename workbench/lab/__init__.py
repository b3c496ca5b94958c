"""Load testing of an engine or a server: traffic, scoring, searches and results."""
