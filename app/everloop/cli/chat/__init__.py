"""`everloop chat`: a conversation in the terminal, which with `--dir` works on a folder."""
