"""What builds the site from `docs/`: see `mkdocs.yml`."""
