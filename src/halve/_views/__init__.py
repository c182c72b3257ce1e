"""Listeners that show a run as it goes. They see only the public events."""
