"""Every stored format: the store, its cache and database, model files and the staged output."""
