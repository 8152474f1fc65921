"""The cache of compiled programs."""

import warnings
from pathlib import Path

import jax
from filelock import FileLock

from dualiq.files import cache_folder, warn_of_cache

COMPILATION_CACHE_BYTES = 2**30


def cache_compilations() -> None:
    """Keep compiled programs between processes, unless the user has set up JAX's cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_folder() / "compiled"
        try:
            _drop_unfinished(folder)
        except OSError as error:
            warn_of_cache(error.strerror)
            return
        # JAX compiles anew where an entry is damaged or the disk is full, which is all we need.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", COMPILATION_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


def _drop_unfinished(folder: Path) -> None:
    """JAX writes an entry, then its time. One cut off in between would block all later ones."""
    with FileLock(folder / ".lockfile"):
        for entry in folder.glob("*-cache"):
            if not entry.with_name(entry.name.replace("-cache", "-atime")).exists():
                entry.unlink()
