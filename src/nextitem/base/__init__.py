"""Errors, settings, the console, storage, hardware and processes. Nothing here knows of recommending."""
