"""The tools that build the manual's generated pages, and the snapshot of public signatures."""
