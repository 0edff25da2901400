"""A stand-in for the `docker` command, for the tutorial's test. It builds no image and starts no container.

`build` follows the Dockerfile's COPY lines and its `uv sync` into the folder $IMAGE. `run` starts its CMD there, with
its ENV and the `--env-file`, on the loopback port $PORT, and writes the pid to $IMAGE/pid.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

IMAGE = Path(os.environ["IMAGE"])
APP = IMAGE / "app"


def instructions(name):
    lines = Path("Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.removeprefix(f"{name} ") for line in lines if line.startswith(f"{name} ")]


def copy(sources, target):
    ignored = shutil.ignore_patterns(*Path(".dockerignore").read_text().replace("**/", "").split())
    for source in sources:
        for path in Path().glob(source) if "*" in source else [Path(source)]:
            if path.is_dir():
                shutil.copytree(path, APP / target, ignore=ignored, dirs_exist_ok=True)
            else:
                shutil.copy(path, APP / target)


def build():
    APP.mkdir(parents=True)
    for line in Path("Dockerfile").read_text().splitlines():
        name, _, rest = line.partition(" ")
        if name == "COPY":
            *sources, target = [word for word in rest.split() if not word.startswith("--")]
            copy(sources, target)
        elif name == "RUN" and "uv sync" in rest:
            # These two options only trade the time of a build for a smaller and quicker image.
            command = rest.replace("--no-cache", "").replace("--compile-bytecode", "")
            subprocess.run(command, shell=True, cwd=APP, check=True, env=os.environ | {"UV_PYTHON": sys.executable})


def run(arguments):
    pairs = [pair.replace("=/", f"={IMAGE}/") for line in instructions("ENV") for pair in line.split()]
    pairs += Path(arguments[arguments.index("--env-file") + 1]).read_text().splitlines()
    env = dict(pair.split("=", 1) for pair in pairs if pair and not pair.startswith("#"))
    env["PATH"] = env["PATH"].replace("$PATH", os.defpath)
    command = [word.replace("0.0.0.0", "127.0.0.1") for word in json.loads(instructions("CMD")[0])]
    with (IMAGE / "log").open("w") as log:
        process = subprocess.Popen([*command, "--port", os.environ["PORT"]], cwd=APP, env=env, stdout=log, stderr=log)
    (IMAGE / "pid").write_text(str(process.pid))


if __name__ == "__main__":
    build() if sys.argv[1] == "build" else run(sys.argv[2:])
