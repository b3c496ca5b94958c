"""Real traffic as a load: its rows, the files that they come from, and their multiplication."""
