"""The one name of a file. A host's hook imports this, so it imports only `os`."""

import os


def real_path(path: str | os.PathLike[str]) -> str:
    """Resolve symbolic links, and spell each name in the letter case that the disk has."""
    found = "/"
    for name in os.path.realpath(path).split("/")[1:]:
        found = os.path.join(found, stored_name(found, name))
    return found


def stored_name(directory: str, name: str) -> str:
    """On a disk that ignores letter case, return the spelling under which `name` was created."""
    if name.swapcase() == name:
        return name
    try:
        os.lstat(os.path.join(directory, name.swapcase()))  # This fails on most other disks.
        os.lstat(os.path.join(directory, name))
        names = os.listdir(directory)
    except (OSError, ValueError):
        return name
    if name in names:
        return name
    return next((each for each in names if each.casefold() == name.casefold()), name)


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is the directory, or lies under it. Both must be real paths."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")
