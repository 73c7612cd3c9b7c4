"""The launcher's one exception."""

from collections.abc import Iterator
from contextlib import contextmanager


class LocalModelError(RuntimeError):
    """The local model could not be fetched or started. The message says what to try."""


@contextmanager
def explained(problem: str, advice: str) -> Iterator[None]:
    """Turn any failure into a LocalModelError; the libraries we call share no base exception."""
    try:
        yield
    except LocalModelError:
        raise
    except ImportError as error:
        raise LocalModelError(
            f"The local model needs a Python package that is missing ({error}). "
            "In the repository, run `pip install --group local-model` (pip 25.1 or later)."
        ) from error
    except Exception as error:
        raise LocalModelError(f"{problem}: {str(error).strip() or type(error).__name__}\n{advice}") from error
