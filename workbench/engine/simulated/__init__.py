"""An engine on a simulated device: the ordinary loop, stepped on a clock of its own."""
