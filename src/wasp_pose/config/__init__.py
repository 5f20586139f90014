"""The typed settings, which `docs/settings.md` lists. A file for each stage that they affect."""
