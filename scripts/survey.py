"""Try one config from each of a toolbox's config folders, each in a process of its own."""

import argparse
import json
import logging
import multiprocessing
import os
import resource
import sys
import traceback
import warnings

import torch

NOT_MODELS = {"_base_", "__pycache__", "common"}


def _attempt(exercise, configs, path, seconds, sender):
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        exercise(path)
        sender.send(None)
    except Exception as error:
        traceback.print_exc(limit=-3)
        if isinstance(error, ImportError) and isinstance(error.__context__, ImportError):
            error = error.__context__  # mmengine's own message lists sys.path.
        message = " ".join(str(error).replace(f"{configs}/", "").split())
        sender.send(f"{type(error).__name__}: {message[:160]}")


def failure(exercise, configs, path, seconds):
    """Why a config does not run, or None. A forked child inherits the imports, and takes any crash with it."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_attempt, args=(exercise, configs, path, seconds, sender))
    child.start()
    child.join()
    return receiver.recv() if receiver.poll() else f"stopped with exit code {child.exitcode} (limit: {seconds} s)"


def _refuse_download(url, *args, **kwargs):
    raise RuntimeError(f"downloads are turned off: {url}")


def model_folders(configs):
    folders = [path for path in sorted(configs.iterdir()) if path.name not in NOT_MODELS]
    return {path.name: path for path in folders if any(path.rglob("*.py"))}


def run(description, configs, results_file, choose, exercise, warm_up):
    """``choose(folder)`` gives a config's path within `configs`, and ``exercise(path)`` raises unless it runs."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", help="repeat these folders (default: all that have no result)")
    parser.add_argument("--seconds", type=int, default=120, help="CPU time allowed for one config")
    arguments = parser.parse_args()
    folders = model_folders(configs)
    if unknown := set(arguments.folders) - folders.keys():
        parser.error(f"no such config folder: {', '.join(sorted(unknown))}")

    torch.hub.download_url_to_file = _refuse_download
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    warm_up()

    results = json.loads(results_file.read_text()) if results_file.exists() else {}
    for name in arguments.folders or [name for name in folders if name not in results]:
        path = choose(folders[name])
        results[name] = {"config": path.name, "failure": failure(exercise, configs, path, arguments.seconds)}
        rows = (f"  {json.dumps(folder)}: {json.dumps(results[folder])}" for folder in sorted(results))
        results_file.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        print(f"[{len(results)}/{len(folders)}] {path}: {results[name]['failure'] or 'runs'}", flush=True)
    print(f"{sum(result['failure'] is None for result in results.values())} of {len(results)} run")
