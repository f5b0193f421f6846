"""Other projects' compiled extensions. The start-up hook makes each from one module's ``fill(extension)``."""
