"""The typed settings, which `docs/settings.md` lists."""
