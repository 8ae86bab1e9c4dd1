"""Language models, from Hugging Face's files or from GGUF.

The compiler is imported only for a model that is not in the cache.
"""

from .engine import Sequence
from .model import Model, load

__all__ = ["Model", "Sequence", "load"]
