"""Makes a change to some files that the session has read, without a service."""

from everloop.workspace.changes import ChangeSet
from everloop.workspace.directory import SeenFiles, WorkspaceDirectory


def write_tree(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def changed(path, files, method, *arguments):
    """Return every file after one call of a `ChangeSet`'s method."""
    home = WorkspaceDirectory(path, None)
    home.make()
    seen, root = SeenFiles(home, 1), home.folder.root
    write_tree(root, files)
    for name, data in files.items():
        seen.record(name, data, edited=False)
    changes = ChangeSet(home, seen)
    getattr(changes, method)(*arguments)
    changes.commit()
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}
