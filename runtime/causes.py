"""An error as users should read it."""


def cause(error: Exception) -> str:
    """Without the number and the quotes that an OSError shows."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
