"""Parses the benchmark's options, runs the chosen scenarios and prints their tables as Markdown."""

import argparse
import importlib
import os
import pkgutil
import platform
import signal
import sys

from bench import scenarios
from bench.options import BenchmarkError, Options


def main() -> None:
    modules = {
        name: importlib.import_module(f"{scenarios.__name__}.{name}")
        for _, name, _ in pkgutil.iter_modules(scenarios.__path__)
    }
    methods = list(dict.fromkeys(method.name for module in modules.values() for method in module.METHODS))

    parser = argparse.ArgumentParser(prog="python -m bench", description="Time Inlade beside its peers.")
    parser.add_argument("--rows", type=positive, nargs="+", metavar="N", help="default: each scenario's own")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods, help="default: all")
    parser.add_argument("--scenarios", nargs="+", choices=modules, default=list(modules), help="default: all")
    arguments = parser.parse_args()
    options = Options(tuple(arguments.rows or ()), arguments.rounds, tuple(arguments.methods))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.")
    try:
        for name in arguments.scenarios:
            if options.chosen(modules[name].METHODS):
                print("", modules[name].run(options), sep="\n", flush=True)
    except BenchmarkError as error:
        sys.exit(str(error))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


main()
