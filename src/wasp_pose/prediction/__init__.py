"""Opening a model, and running it over files."""
