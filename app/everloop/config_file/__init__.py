"""The text of `everloop.toml` and of the files that it names: encodings, line numbers and variables."""
