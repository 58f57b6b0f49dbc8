"""The one name of a file, and replacing it. A host's hook imports this, so it needs only `os`."""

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


def replace_file(path: str, content: bytes) -> None:
    """Put the whole content in place at once, with the mode that the file had. Raises OSError."""
    mode = os.stat(path).st_mode & 0o7777 if os.path.exists(path) else None
    draft = os.path.join(os.path.dirname(path), f".coherence-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as stream:
            if mode is not None:
                os.chmod(draft, mode)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
