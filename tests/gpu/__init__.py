import pkgutil

from ..contract import families

FAMILIES = [module.name for module in pkgutil.iter_modules(families.__path__)]
