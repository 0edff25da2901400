"""Which scripts do something that undo cannot repair."""

import pytest

from everloop.workspace.commands.floor import irreparable_effect, removed_trees, removes_repository
from everloop.workspace.commands.script import read_script
from everloop.workspace.folder import ConfinedFolder

PUSHES = [
    *("git push -f", "git push origin main --force", "git push -uf origin x", "git push --force-with-lease=a:b"),
    *("git push --force-w", "git push origin +main", "git push origin :old", "git push -d origin x"),
    *("git push origin --delete x", "git push --mirror", "git push --prune", "git -C a --no-pager push -f"),
    *(
        "git -c remote.origin.push=+HEAD push",
        "git -c alias.p='push -f' p",
        "git push 2>&1 --force",
        "git push -f\nfi (",
    ),
    *("sudo /usr/bin/git push '--force'", "bash -c 'cd a && git push -f'", "F=--force; git push $F"),
    *('git push origin "+$BRANCH"', "git push -n --no-dry-run -f", "git submodule foreach 'git push -f'"),
]
REMOVALS = [
    *("rm -rf .git", "rm -r ./.git/", "rm -rf a/../.git", "rm -rf sub/.git", "rm .git/index", "rm -rf .GIT"),
    *("rm -rf .", "rm -rf ./", "rm -rf /workspace", "rm -rf /", "rm -rf /*", "cd a && rm -rf ..", 'rm -rf "$PWD"'),
    *("rm -rf $(pwd)", "rm -rf .*", "rm -rf * .[!.]*", "rm -rf .g*", "rm -rf {.git,a}", "shopt -s dotglob; rm -rf *"),
    *("cd .git && rm -rf *", "cd .git; cd objects\nrm -r ab", "pushd .git; rm HEAD", "env -C .git rm -r refs"),
    *("mv .git /tmp/a", "mv -t /tmp .git", "mv a .git/HEAD", "cp a .git/index", "echo > .git/HEAD", ": >.git/index"),
    *("find . -delete", "find . -type f -delete", "find .git -name 'a*' -delete", "find -name .git -exec rm -r {} +"),
    *("find . -name .git | xargs rm -rf", "ls -A | xargs rm -rf", "for d in a .git; do rm -rf $d; done"),
    *('rm -rf "$(git rev-parse --git-dir)"', 'rm -rf "$ROOT/.git"', "rsync -a --delete /tmp/a/ ./", "> .git/HEAD"),
    *("cd typo; rm -rf .", "cd /tmp/clone\nrm -rf .git", "cd a && make; find . -delete", "git clean -ffd"),
    *("cd a; rm -rf $PWD", "set -e; cd a && make; rm -rf .", "cd a || echo no; rm -rf .", "(cd a; rm -rf .*)"),
    *("find . -name .git -prune -exec rm -r {} +", "find . -name a -prune -o -delete", "sed -i -e s/a/b/ .git/HEAD"),
    *("find .git -maxdepth 1 -type f -delete", "bash <<E 2>&1 | tail\nrm -rf .git\nE"),
    *("truncate -s0 .git/packed-refs", "(cd a); rm -rf .", "sh -c 'rm -rf \"$1\"' _ .git"),
]
PRUNINGS = [
    *("git reflog expire --expire=now --all", "git gc --prune=now", "git prune"),
    *("git -c gc.reflogExpire=now gc", "git filter-branch --all", "git-filter-repo --path a"),
]
DROPS = ["git stash clear", "git stash drop stash@{1}", "git branch -D a", "git branch --delete -f a"]
RELEASES = [
    *("npm publish", "pnpm -r publish", "yarn npm publish", "cargo +stable publish", "twine upload dist/*"),
    *("python3 -m twine upload a", "uvx twine upload a", "uv publish", "docker image push a", "gh release create v1"),
    *("./mvnw clean deploy", "npm --prefix a unpublish b"),
]
ORDINARY = [
    *(
        "rm -rf build",
        "rm -rf *",
        "rm -rf ./* .github .gitignore",
        "cd build && rm -rf .",
        "rm -rf a.git",
        'rm -rf "$d"',
    ),
    *(
        'git commit -m "rm -rf .git"',
        "cat > a.md <<E\nrm -rf .git\ngit push -f\nE",
        "echo git push -f",
        "ls # rm -r .git",
    ),
    *("git push", "git push -u origin main", "git push origin a:b", "git push -f --dry-run", "git push --follow-tags"),
    *("git push -o -f", "git push origin :", "git fetch -f --prune", "git gc", "git reflog", "git remote prune origin"),
    *(
        "git reset --hard",
        "git stash pop",
        "git clean -fd",
        "rm -f .git/index.lock",
        "cat .git/HEAD",
        "cp -r .git /tmp",
    ),
    *("cd a || exit 1; rm -rf .", "set -eu; cd a; rm -rf .", "if cd a; then rm -rf .; fi", "cd a; rm -rf *"),
    *("mkdir -p /tmp/a; cd /tmp/a; rm -rf .git", "d=$(mktemp -d); cd $d; rm -rf .git", "cd a; ls; cd ..; rm -r *"),
    *("git checkout -- .", "git restore .", "git branch -d a", "git branch -f a", "git clean -fdx", "git clean -nff"),
    *("find . -type d -name __pycache__ -prune -exec rm -rf {} +", "find . -maxdepth 1 -type f -delete"),
    *(
        "sed -i -e s/a/b/ -e 's/.*/x/' a",
        "rsync -a ./ /tmp/a --exclude .git",
        "cat <<'E' 2>&1 | tail\n`npm publish`\nE",
    ),
    *("mv a .", "mv a/* ./", "echo a >> .git/info/exclude", "cd .git && ls; cd ..; rm -r a", "(cd .git); rm -r a"),
    *("find . -name '*.pyc' -delete", "find . -name __pycache__ -exec rm -rf {} +", "find build -type f -delete"),
    *("find . -type f -not -path './.git/*' -delete", "find . -type f -exec grep a {} +", "rm -rf /tmp/clone/.git"),
    *(
        'cd "$(mktemp -d)" && git init && rm -rf .git',
        "npm publish --dry-run",
        "npm run publish",
        "npm install publish",
    ),
    *(
        "docker run a push",
        "echo 'a",
        "$TOOL a",
        "rsync -a --delete --exclude .git a/ ./",
        "rm -rf ''",
        "rm -rf ~/.cache",
    ),
]


@pytest.mark.parametrize(
    ("commands", "why"),
    [
        (PUSHES, "on a remote"),
        (REMOVALS, "in .git"),
        (PRUNINGS, "lost work"),
        (DROPS, "nowhere else"),
        (RELEASES, "a release"),
    ],
    ids=["pushes", "removals", "prunings", "drops", "releases"],
)
def test_what_undo_cannot_repair_is_found_in_every_spelling(commands, why):
    assert [command for command in commands if why not in (irreparable_effect(read_script(command)) or "")] == []


def test_ordinary_work_is_left_alone():
    assert [command for command in ORDINARY if irreparable_effect(read_script(command))] == []


def test_a_script_past_a_limit_may_do_anything():
    assert "nested too deeply" in irreparable_effect(read_script("eval " * 60 + "ls"))


def test_the_shells_folder_and_variables_count_and_so_do_the_scripts_that_run_first():
    assert irreparable_effect(read_script("rm -r objects", folder="/workspace/.git"))
    assert irreparable_effect(read_script("rm -r $d", variables={"d": ".git"}))
    assert irreparable_effect(read_script("rm -r objects", earlier=["cd .git"]))
    assert not irreparable_effect(read_script("ls", earlier=["rm -rf .git"]))


def test_removing_a_folder_that_is_a_repository_is_found_on_the_disk(tmp_path):
    for path in ("clones/app/.git", "clones/app/src", "build/deps/zlib/.git"):
        (tmp_path / path).mkdir(parents=True)

    def removes(command):
        script = read_script(command)
        return any(removes_repository(script, tree, ConfinedFolder(tmp_path)) for tree in removed_trees(script))

    assert all(map(removes, ["rm -rf clones/app", "rm -r clones", "cd clones; rm -rf *", "rm -rf c*"]))
    assert not any(map(removes, ["rm -rf build", "rm -rf clones/app/*", "rm -rf clones/app/src", "rm -rf none b*"]))
