"""Methods for reaching goals."""
