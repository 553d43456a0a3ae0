"""The shipped run configurations."""

from pathlib import Path

from lensplit.formats.atomic import atomic_path, check_outputs


def shipped_folder() -> Path:
    """Return the repository's ``yaml/``, which a wheel carries inside this package."""
    package = Path(__file__).parent
    return packaged if (packaged := package / "yaml").is_dir() else package.parent / "yaml"


def copy_configurations(folder: Path, *, overwrite: bool = False) -> list[Path]:
    """Copy them into ``folder``, and return the files written. Identical ones are left alone."""
    source = shipped_folder()
    wanted = {
        folder / p.relative_to(source): p.read_bytes() for p in sorted(source.rglob("*.yaml"))
    }
    new = [p for p, content in wanted.items() if not p.is_file() or p.read_bytes() != content]
    check_outputs(*new, overwrite=overwrite)
    for path in new:
        with atomic_path(path, overwrite=overwrite) as scratch:
            scratch.write_bytes(wanted[path])
    return new
