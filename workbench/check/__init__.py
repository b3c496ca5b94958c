"""`workbench check`: proves the engine on one machine, and remembers what it has verified."""
