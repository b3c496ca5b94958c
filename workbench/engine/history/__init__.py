"""The flight recorder: an engine's recent history in memory, and a server's on disk."""
