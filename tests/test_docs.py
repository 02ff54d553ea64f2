"""Runs the examples in README.md and docs/*.md.

Each page's fenced blocks run in order, in one scratch folder where `inlade demo` has made runs 1 and 2.

    ```console                  Each `$ ` command runs in bash, and goes on after a closing backslash. Output
                                shown under it must match standard output and error together, apart from
                                spacing and blank lines; `...` stands for any text, or alone for any lines.
                                It must exit with 0 or 3, unless the output shown holds `Error:`.
                                An `export` lasts to the end of the page.
    ```python                   Runs; a page's blocks share their variables.
    ```csv title="stock.csv"    Writes that file, whatever the language.
    ```sh, and the rest         Not run.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).resolve().parent.parent
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]

FENCE = re.compile(r"^ *(?P<ticks>`{3,})(?P<info>[^`\n]*)\n(?P<body>.*?)^ *(?P=ticks)$", re.M | re.S)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.M)
TITLE = re.compile(r'title="([^"]+)"')


def blocks(text):
    """The line, the info string and the body of each fenced block."""
    for fence in FENCE.finditer(text):
        yield text.count("\n", 0, fence.start()) + 1, fence["info"].strip(), textwrap.dedent(fence["body"])


def matches(shown, printed):
    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in lines(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in lines(printed))) is not None


def run_command(command, shown, place, monkeypatch):
    exported = re.match(r"export (\w+)=", command)
    script = f'{command}\nprintf %s "${exported[1]}"' if exported else command
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )
    account = f"{place}: `{command}` exited with {done.returncode} and printed:\n{done.stdout}"
    assert (done.returncode in (0, 3)) != ("Error:" in shown), account
    if exported:
        monkeypatch.setenv(exported[1], done.stdout)
    elif shown.strip():
        assert matches(shown, done.stdout), account


def run_page(page, monkeypatch):
    variables = {"__name__": "__main__"}
    for line, info, body in blocks(page.read_text()):
        if title := TITLE.search(info):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(body)
        elif info == "python":
            exec(compile("\n" * line + body, page, "exec"), variables)
        elif info == "console":
            assert body.startswith("$ "), f"{page.name}:{line}: a console block starts with a command"
            for each in COMMAND.finditer(body):
                run_command(each["command"], each["shown"], f"{page.name}:{line}", monkeypatch)


def has_examples(page):
    return any(info in ("console", "python") for _, info, _ in blocks(page.read_text()))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder, with `inlade` on the path and its home in the default place."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INLADE_HOME")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize(
    "page", list(filter(has_examples, PAGES)), ids=lambda page: str(page.relative_to(CHECKOUT))
)
def test_examples_do_what_the_page_shows(page, scratch, monkeypatch):
    subprocess.run(["inlade", "demo"], check=True)
    run_page(page, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", FENCE.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_command_reference_is_current():
    script = CHECKOUT / "scripts" / "command_reference.py"
    generated = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    assert (CHECKOUT / "docs/reference/commands.md").read_text() == generated, "Run `make docs`."


def test_a_page_runs_as_one_session(scratch, write, monkeypatch):
    page = """
```csv title="feeds/a.csv"
one,  1
two
three
```
```sh
false
```
```console
$ export FEED=feeds/a.csv
$ cat \\
    $FEED
one, ...
...
$ echo Error: no; false
Error: no
```
```python
from pathlib import Path
```
```python
Path("ended").touch()
```
"""
    run_page(write("page.md", page), monkeypatch)
    assert (scratch / "ended").exists()


@pytest.mark.parametrize(
    "example", ["$ false", "$ echo 1\n2", "$ seq 2\n1", "$ echo Error: no\nError: no", "echo 1"]
)
def test_a_wrong_example_fails(example, scratch, write, monkeypatch):
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        run_page(write("page.md", f"```console\n{example}\n```\n"), monkeypatch)
