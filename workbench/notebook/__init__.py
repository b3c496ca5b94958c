"""Jupyter: the live view as a widget, and what interrupting a cell does."""
