"""Builds the compiled kernels. They are optional: without a C compiler, xtrace runs on protobuf."""

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = cythonize(
    [
        Extension(f"xtrace.base.native.{name}", [f"xtrace/base/native/{name}.py"])
        for name in ("_json", "_scan", "_sweep")
    ]
)
for extension in extensions:
    extension.optional = True  # set here because cythonize does not pass it on

setup(ext_modules=extensions)
