"""Learn from a knowledge base paired with text, with no hand labelling."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so this loads neither torch nor Ray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
