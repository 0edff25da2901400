"""Checkpoints of a workspace's files, from which a restore puts the files back.

The history is one list of changes for the whole workspace. Each change has the path's state before and after, and who
made it. A checkpoint is only a position in that list, so it costs nothing for the files that have not changed.
"""
