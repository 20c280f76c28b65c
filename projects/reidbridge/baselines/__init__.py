"""The methods that IDM and KRC are compared with. Each file here is one, and registers itself."""

from importlib import import_module
from pkgutil import iter_modules

for _method in iter_modules(__path__):
    import_module(f"{__name__}.{_method.name}")
