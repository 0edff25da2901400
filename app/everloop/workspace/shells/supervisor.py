"""The program that stays in a session's sandbox, and runs its commands and background processes.

It reads requests from standard input and writes events to standard output, as lines of JSON. `connection.py` is the
other end. The sandbox's own `python3` runs this file, so it may use only the standard library of Python 3.9.

Each command is a new bash under a keeper, a process that adopts whatever the command detaches. Stopping one command
therefore finds all of its processes, and none of another's. A command that leaves processes running is reported to
exit twice: once when its bash does, and again when they have. Bytes travel as Latin-1 text.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

SILENCE_SECONDS = 60
"""The supervisor ends after this long without a request, because the service process must then be frozen."""

_MAX_PRINTED_BYTES = 32 * 2**20
_MAX_UNREAD_INPUT_BYTES = 2**18
_MAX_VARIABLE_BYTES = 100_000
_FLUSH_SECONDS = 0.1
# A helper such as `tee >(sort)` ends just after its command does.
_LINGER_SECONDS = 0.2
_TERM_SECONDS = 2
_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 4, 15, 36

# These would let one command define what a later one means, as functions and aliases would.
_NEVER_KEPT = re.compile(r"BASH.*|SHELLOPTS|ENV|IFS|PS4|POSIXLY_CORRECT|(GLOB|EXEC)IGNORE|PWD|SHLVL|_|__shell_.*")
_SET_BY_BASH = re.compile(
    r"COMP_.*|EPOCH.*|E?UID|HISTCMD|HOSTNAME|(HOST|MACH|OS)TYPE|LINENO|OPT(ERR|IND|ARG)|PPID|S?RANDOM|SECONDS|SHELL"
)
# The script is one line, so that bash numbers the command's lines from 1. It saves the variables after the command as
# well as on exit, because the command may replace the trap. `deactivate` stands in for a virtualenv's own function.
_SCRIPT = " ".join(
    r"""
    __shell_save() {
        set +eux; [[ $__shell_file ]] || return 0; local IFS=$'\n' __shell_name; umask 077;
        {
            builtin printf '%s\0' "$PWD"; compgen -e; builtin printf '\0'; compgen -A arrayvar; builtin printf '\0';
            for __shell_name in $(compgen -v); do builtin printf '%s\0' "$__shell_name" "${!__shell_name}"; done;
            builtin printf end;
        } >| "$__shell_file"; __shell_file=;
    };
    export -n __shell_command __shell_file __shell_names __shell_exported;
    for __shell_name in $__shell_names; do
        eval "$__shell_name=\$__shell_of_$__shell_name"; unset "__shell_of_$__shell_name";
    done;
    [[ $__shell_exported ]] && export $__shell_exported;
    [[ $VIRTUAL_ENV ]] && deactivate() {
        PATH=${_OLD_VIRTUAL_PATH:-$PATH}; unset VIRTUAL_ENV VIRTUAL_ENV_PROMPT _OLD_VIRTUAL_PATH;
    };
    trap '{ __shell_save; } 2>/dev/null' EXIT;
    eval -- "$__shell_command";
    { __shell_status=$?; __shell_save; } 2>/dev/null; exit "$__shell_status"
    """.split()  # noqa: SIM905
)


class Output:
    """Collects output, keeping only the start and the end if it is long."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head, self._tail, self._cut = b"", b"", 0

    def __bool__(self) -> bool:
        return bool(self._head)

    def add(self, data: bytes, cut: int = 0, tail: bytes = b"") -> None:
        """Add `data`, then a gap of `cut` bytes, and then `tail`. The arguments are what `take` returns."""
        room = 0 if self._cut else self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if cut:
            self._cut, self._tail = self._cut + len(self._tail) + cut, b""
        self._tail += tail
        self._cut += max(0, len(self._tail) - self._half)
        self._tail = self._tail[-self._half :]

    def take(self) -> tuple[bytes, int, bytes]:
        """Return the start, the number of bytes that were cut and the end, and begin again."""
        taken = self._head, self._cut, self._tail
        self._head, self._tail, self._cut = b"", b"", 0
        return taken


class Job:
    """A command that has been started, with the pipes to it and the socket to its keeper."""

    def __init__(self, request: dict[str, Any], bash: str, first_scratch: set[str] | None) -> None:
        self.id: int = request["id"]
        self.input = b""
        self.closes_input = not request["background"]
        self.output = Output(request["output_bytes"])
        self._room = float("inf") if request["background"] else _MAX_PRINTED_BYTES
        self._state_file = "" if request["background"] else f"/tmp/.shell-{os.urandom(12).hex()}"
        self._state: dict[str, Any] = request["state"]
        self._first_scratch = first_scratch
        self._lost_folder = False
        stdin, self.stdin = os.pipe()
        self.stdout, stdout = os.pipe()
        self.keeper, lifeline = socket.socketpair()
        try:
            self._pid = os.fork()
            if not self._pid:
                _become_keeper(request, bash, self._state_file, stdin, stdout, lifeline.fileno())
        except OSError:
            self._close()
            raise
        finally:
            os.close(stdin)
            os.close(stdout)
            lifeline.close()
        os.set_blocking(self.stdin, False)
        os.set_blocking(self.stdout, False)
        self.feed()

    def feed(self) -> None:
        """Pass on as much input as the command takes."""
        try:
            self.input = self.input[os.write(self.stdin, self.input) :]
        except BlockingIOError:
            return
        except OSError:
            self.input, self.closes_input = b"", True
        if self.closes_input and not self.input:
            os.close(self.stdin)
            self.stdin = -1

    def collect(self) -> None:
        with suppress(BlockingIOError):
            self.output.add(data := os.read(self.stdout, 2**20))
            self._room -= len(data)
            if self._room < 0:
                self.stop(gently=False)

    def flush(self) -> None:
        if self.output:
            head, cut, tail = self.output.take()
            _emit(type="printed", id=self.id, head=head.decode("latin-1"), cut=cut, tail=tail.decode("latin-1"))

    def stop(self, gently: bool) -> None:
        with suppress(OSError):
            self.keeper.send(b"T") if gently else self.keeper.shutdown(socket.SHUT_WR)

    def hear_keeper(self) -> bool:
        """Read from the keeper. If it has ended, report the command's end and return True."""
        with suppress(ConnectionError):
            if data := self.keeper.recv(16):
                self._lost_folder = data == b"F"
                if data.isdigit():
                    self._report_exit(int(data), left_processes=True)
                    self._room = float("inf")
                return False
        self._report_exit(_exit_code(os.waitpid(self._pid, 0)[1]), left_processes=False)
        self._close()
        return True

    def _report_exit(self, status: int, left_processes: bool) -> None:
        self.collect()
        self.flush()
        state, dropped = _read_state(self._state_file)
        _emit(
            type="exited",
            id=self.id,
            status=status,
            reason=f"it printed over {_MAX_PRINTED_BYTES // 2**20} MB" if self._room < 0 else None,
            state=self._state | {"folder": ""} if self._lost_folder else state,
            dropped=dropped,
            lost_folder=self._lost_folder,
            left_processes=left_processes,
            has_scratch=self._first_scratch is not None and bool(_scratch() - self._first_scratch),
        )

    def _close(self) -> None:
        self.keeper.close()
        for descriptor in {self.stdin, self.stdout} - {-1}:
            os.close(descriptor)


def _become_keeper(request: dict[str, Any], bash: str, state_file: str, stdin: int, out: int, line: int) -> NoReturn:
    """Run the command in this forked process, and exit with its status once all that it started has ended."""
    status = 126
    try:
        os.setsid()
        for source, target in ((stdin, 0), (out, 1), (out, 2), (line, 3)):
            os.dup2(source, target, inheritable=target < 3)
        os.set_inheritable(3, False)
        os.closerange(4, 1024)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        status = _keep(_spawn(request, bash, state_file), request["background"], woken)
    except (OSError, ValueError) as error:
        os.write(2, f"The command could not start: {error}\n".encode())
    finally:
        os._exit(status)


def _spawn(request: dict[str, Any], bash: str, state_file: str) -> int:
    state = request["state"]
    try:
        os.chdir(state["folder"].encode("latin-1") or ".")
    except OSError:
        # A command such as `rm -r *` must not run in any other folder than the one that it was meant for.
        os.write(3, b"F")
        os._exit(1)
    own = {name: value for name, value in (state["exported"] | state["unexported"]).items() if _is_kept(name)}
    left_out = {*own, *state["unset"]}
    environment = {name: value for name, value in _first_variables().items() if _is_kept(name) and name not in left_out}
    # The script sets these once bash is running. Otherwise a bad LD_PRELOAD would keep every later bash from starting.
    later = {name for name in own if not _SET_BY_BASH.fullmatch(name)}
    environment |= {f"__shell_of_{name}" if name in later else name: value for name, value in own.items()}
    environment |= {"PWD": state["folder"], "__shell_file": state_file, "__shell_names": " ".join(later)}
    environment["__shell_exported"] = " ".join(name for name in later if name in state["exported"])
    encoded = {name.encode(): value.encode("latin-1") for name, value in environment.items()}
    encoded[b"__shell_command"] = request["command"].encode()
    defaults = signal.SIGPIPE, signal.SIGXFSZ
    return os.posix_spawn(bash, ["bash", "--norc", "-c", _SCRIPT], encoded, setpgroup=0, setsigdef=defaults)


def _keep(pid: int, is_background: bool, woken: int) -> int:
    """Reap the command's processes until none is left, and return its status. Kill them when the lifeline closes.

    If some outlast a foreground command, its status goes down the lifeline, and that of the last of them is returned.
    """
    never = float("inf")
    status, has_left, leave_at, kill_at, heard = 0, False, never, never, [woken, 3]
    while True:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == pid or has_left:
                    status = _exit_code(ended[1])
                if ended[0] == pid and not (is_background or has_left):
                    leave_at = time.monotonic() + _LINGER_SECONDS
        except ChildProcessError:
            # Only Linux lets a keeper adopt orphans. Elsewhere, the process group is the best that can be done.
            if sys.platform != "linux":
                _signal_all(pid, signal.SIGKILL)
            return status
        if time.monotonic() >= kill_at:
            _signal_all(pid, signal.SIGKILL)
        elif time.monotonic() >= leave_at:
            has_left, leave_at = True, never
            with suppress(OSError):
                os.write(3, b"%d" % status)
        for source in select.select(heard, [], [], None if min(leave_at, kill_at) == never else 0.02)[0]:
            order = b""
            with suppress(ConnectionError):
                order = os.read(source, 4096)
            if source == woken:
                continue
            kill_at = min(kill_at, time.monotonic() + (_TERM_SECONDS if order else 0))
            _signal_all(pid, signal.SIGTERM) if order else heard.remove(source)


def _signal_all(group: int, number: int) -> None:
    for pid in _descendants() if sys.platform == "linux" else [-group]:
        with suppress(OSError):
            os.kill(pid, number)


def _descendants() -> list[int]:
    """Return this process's descendants, parents first, so that no shell goes on to its next command."""
    children: dict[int, list[int]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(process.name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, ())
    return found[1:]


def _read_state(path: str) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the folder and the changed variables that a command saved, and the names of those that were too long."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            Path(path).unlink()
            folder, exported, arrays, *pairs, end = (file.read(2**24) or b"").decode("latin-1").split("\0")
    except (OSError, ValueError):
        return None, []
    if end != "end":
        return None, []
    first, is_exported, is_array = _first_variables(), set(exported.split()), set(arrays.split())
    values = {name: pairs[2 * n + 1] for n, name in enumerate(pairs[:-1:2]) if _is_kept(name) and name not in is_array}
    unset = [name for name in first if name not in values and _is_kept(name)]
    state: dict[str, Any] = {"folder": "" if folder == bytes(Path.cwd()).decode("latin-1") else folder}
    state.update(exported={}, unexported={}, unset=unset)
    room, dropped = _MAX_VARIABLE_BYTES, []
    for name, value in sorted(values.items(), key=lambda item: len(item[1])):
        if first.get(name) == value if name in is_exported else _SET_BY_BASH.fullmatch(name):
            continue
        if (room := room - len(name) - len(value) - 16) < 0:
            dropped.append(name)
        else:
            state["exported" if name in is_exported else "unexported"][name] = value
    return state, dropped[:20]


def _scratch() -> set[str]:
    """Return the names in /tmp, which is also the home folder."""
    with suppress(OSError):
        return {path.name for path in Path("/tmp").iterdir()}
    return set()


def _first_variables() -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in os.environb.items()}


def _is_kept(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not _NEVER_KEPT.fullmatch(name)


def _exit_code(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _prctl(option: int, value: int | bytes) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _emit(**event: object) -> None:
    sys.stdout.buffer.write(json.dumps(event).encode() + b"\n")
    sys.stdout.buffer.flush()


def _obey(request: dict[str, Any], jobs: dict[int, Job], bash: str, first_scratch: set[str] | None) -> None:
    job = jobs.get(request["id"])
    if request["type"] == "start":
        try:
            jobs[request["id"]] = Job(request, bash, first_scratch)
        except OSError as error:
            _emit(type="exited", id=request["id"], status=126, reason=f"it could not start: {error.strerror}")
    elif request["type"] == "stop" and job:
        job.stop(request["gently"])
    elif request["type"] == "write" and job:
        data = request["text"].encode()
        is_full = len(job.input) + len(data) > _MAX_UNREAD_INPUT_BYTES
        refusal = "its input is closed" if job.closes_input else "it is not reading its input" if is_full else None
        if not refusal:
            job.input, job.closes_input = job.input + data, not data
            job.feed()
            refusal = "its input is closed" if data and job.closes_input else None
        _emit(type="written", id=job.id, refusal=refusal)


def main() -> None:
    # Commands can then neither open this process's pipes nor end it with `pkill python`.
    _prctl(_PR_SET_DUMPABLE, 0)
    _prctl(_PR_SET_NAME, b"supervisor")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    bash = next(path for folder in os.get_exec_path() if os.access(path := f"{folder}/bash", os.X_OK))
    # Without a sandbox, /tmp is the machine's, and outlasts this process.
    first_scratch = _scratch() if "confined" in sys.argv else None
    jobs: dict[int, Job] = {}
    unread, flushed_at = b"", 0.0
    signal.alarm(SILENCE_SECONDS)
    print("ready", flush=True)
    while True:
        running = list(jobs.values())
        sources = [0, *(job.stdout for job in running), *(job.keeper.fileno() for job in running)]
        seconds = _FLUSH_SECONDS if any(job.output for job in running) else None
        readable, writable, _ = select.select(sources, [job.stdin for job in running if job.input], [], seconds)
        for job in running:
            if job.stdin in writable:
                job.feed()
            if job.stdout in readable:
                job.collect()
            if job.keeper.fileno() in readable and job.hear_keeper():
                del jobs[job.id]
        if time.monotonic() - flushed_at >= _FLUSH_SECONDS:
            flushed_at = time.monotonic()
            for job in jobs.values():
                job.flush()
        if 0 in readable:
            if not (data := os.read(0, 2**20)):
                return
            signal.alarm(SILENCE_SECONDS)
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                _obey(json.loads(line), jobs, bash, first_scratch)


if __name__ == "__main__":
    main()
