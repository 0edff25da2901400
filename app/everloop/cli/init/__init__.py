"""`everloop init`: writes a new project from the files in `template/`."""
