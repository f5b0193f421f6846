"""Takes repeated work out of Triton's interpreter, which halves the time of the tests that use it."""

import dataclasses
import functools
from types import SimpleNamespace


@functools.cache
def speed_up():
    from triton.runtime import interpreter

    patch_language, patched = interpreter._patch_lang, set()

    def patch_once_per_module(function):
        """The interpreter searches all of `triton.language` for functions to replace, at every call of a helper."""
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = patch_once_per_module
    # It checks every 32-bit operation for overflow, and then ignores the answer.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
