import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everloop.domain.errors import Problem
from everloop.workspace.patches.hunks import apply_hunks
from everloop.workspace.patches.parsing import parse_patch
from everloop.workspace.text import Text, diff
from tests.workspace.changing import changed

CODE = "def f():\n    x = 1\n\n    return x\n\ndef g():\n    x = 1\n\n    return x\n"
IN_G = CODE[:40] + CODE[40:].replace("1", "2")
HEAD = "--- a/m.py\n+++ b/m.py\n"
HUNK = " def g():\n-    x = 1\n+    x = 2\n"
BARE = "-    x = 1\n+    x = 2\n"


@pytest.fixture
def patched(tmp_path):
    def apply(patch, files=None):
        before = {name: text.encode() for name, text in (files or {"m.py": CODE}).items()}
        return {name: data.decode() for name, data in changed(tmp_path, before, "patch", patch).items()}

    return apply


@pytest.mark.parametrize(
    "patch",
    [
        f"{HEAD}@@ -90,7 +90,12 @@\n{HUNK}",
        f"{HEAD}@@\n{HUNK}\n    return x\n\n\n".replace("\n    return", "\n     return"),
        f"{HEAD}@@\n def g():\n-\tx = 1\n+\tx = 2\n",
        f"--- a/m.py\n+++ a/m.py\n@@\n{HUNK}",
        f"--- m.py 2030-01-01 00:00:00\n+++ /tmp/other.py 2030-01-01 00:00:01\n@@\n{HUNK}",
        f"\ufeff{HEAD}@@\n{HUNK}".replace("\n", "\r"),
        f"{HEAD}@@\n" + HUNK.replace("\n", "\r\n"),
        f"Index: m.py\n{'=' * 67}\n--- m.py\t(revision 4)\n+++ m.py\t(working copy)\n@@ -6,2 +6,2 @@\n{HUNK}"
        f"\nProperty changes on: m.py\n{'_' * 67}\nAdded: svn:keywords\n## -0,0 +1 ##\n+Id\n",
        f"{HEAD}@@ ... @@\n{HUNK[1:]}",
        f"{HEAD}@@ -7 +7 @@ def g():\n{BARE}",
        f"{HEAD}@@\n{HUNK}".replace("\n", "\r\n"),
        f"{HEAD}@@\n{HUNK}".replace("g():", "g():  "),
        f"Here it is:\n```diff\n{HEAD}@@\n{HUNK}```\nThat should do.",
        f"--- m.py.orig\t2030-01-01 00:00:00\n+++ m.py\t2030-01-01 00:00:01\n@@\n{HUNK}",
        f"diff --git a/m.py b/m.py\nindex 1a..2b 100644\n{HEAD}@@\n{HUNK}",
        f"*** Begin Patch\n{HEAD}@@\n{HUNK}*** End Patch\n",
        f"*** Begin Patch\n*** Update File: m.py\n@@ def g():\n{BARE}*** End Patch",
        f"*** Begin Patch\n*** Update File: m.py\n{BARE}\n     return x\n*** End of File\n*** End Patch",
        f"apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: /workspace/m.py\n{HUNK}*** End Patch\nEOF",
    ],
)
def test_a_patch_applies_as_models_write_it(patched, patch):
    assert patched(patch) == {"m.py": IN_G}


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (f"{HEAD}@@ -4 +4 @@\n{BARE}", "fits at line 2 and at line 7"),
        (f"{HEAD}@@\n-x = 1\n+x = 2\n", "fits at line 2 and at line 7"),
        (f"{HEAD}@@\n def g( ):\n{BARE}", "no line 'def g. .:'. The nearest text is:\n6\tdef g..:\n7\t    x = 1$"),
        (f"--- a/n.py\n+++ b/n.py\n@@\n{HUNK}", "has no n.py. The nearest: m.py"),
        (f"{HEAD}@@\n{HUNK}@@\n{HUNK}", "as an earlier one does"),
        (f"{HEAD}@@\n def g():\n", "changes nothing"),
        (f"{HEAD}@@\n{HUNK}```\n+more\n", "in no hunk"),
        (f"@@\n{HUNK}", "names no file"),
        (f"*** Begin Patch\n*** Update File: m.py\n{HUNK}", "cut short"),
        (f"*** Begin Patch\n*** Update File: m.py\n@@ def h():\n{BARE}*** End Patch", "no such line"),
        ("*** Begin Patch\n*** Add File: n\nprint(1)\n*** End Patch", "begins with \\+, and 'print"),
        ("*** Begin Patch\n*** Add File: n\n+if a:\n    b\n+c\n*** End Patch", "and '    b' does not"),
        ("--- /dev/null\n+++ b/n\n@@\n+one\ntwo\n", "and 'two' does not"),
        ("diff --git a/l b/l\nnew file mode 120000\n", "a link"),
    ],
)
def test_a_patch_that_is_unclear_is_refused_with_the_cause(patched, patch, cause):
    with pytest.raises(Problem, match=cause):
        patched(patch)


def test_a_git_diff_adds_moves_and_deletes(patched, tmp_path):
    patch = (
        'diff --git "a/caf\\303\\251 x" "b/caf\\303\\251 x"\nnew file mode 100755\n'
        '--- /dev/null\n+++ "b/caf\\303\\251 x"\t\n@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n'
        "diff --git a/old b/sub/much newer\nsimilarity index 100%\nrename from old\nrename to sub/much newer\n"
        "diff --git a/gone b/gone\ndeleted file mode 100644\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
        "diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n"
        "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n end\n"
    )
    after = patched(patch, {"old": "kept", "gone": "x\n", "q.sql": "-- old\nend\n"})
    assert after == {"café x": "new", "sub/much newer": "kept", "empty": "", "q.sql": "++ new\nend\n"}
    assert (tmp_path / "files/café x").stat().st_mode & 0o777 == 0o755


def test_an_envelope_adds_moves_and_deletes(patched):
    patch = (
        "*** Begin Patch\n*** Add File: a/b\n+one\n\n+two\n*** Delete File: gone\n"
        f"*** Update File: m.py\n*** Move to: n.py\n@@\n{HUNK}*** End Patch"
    )
    assert patched(patch, {"m.py": CODE, "gone": ""}) == {"a/b": "one\n\ntwo\n", "n.py": IN_G}


def test_an_anchor_that_the_file_has_twice_chooses_no_place(patched):
    text = "".join(f"class {name}:\n  def f():\n    x = 1\n" for name in "AB")
    with pytest.raises(Problem, match="fits at line 3 and at line 6"):
        patched(f"*** Update File: m.py\n@@ def f():\n{BARE}", {"m.py": text})
    after = patched(f"*** Update File: m.py\n@@ class A:\n@@ def f():\n{BARE}", {"m.py": text})
    assert after == {"m.py": text.replace("1", "2", 1)}


def test_subversions_names_have_no_prefix(patched):
    patch = f"Index: b/n\n{'=' * 67}\n--- b/n\t(nonexistent)\n+++ b/n\t(working copy)\n@@ -0,0 +1 @@\n+new\n"
    assert patched(patch) == {"m.py": CODE, "b/n": "new\n"}


def test_a_folder_that_keeps_a_file_is_not_replaced(patched):
    with pytest.raises(Problem, match="d is a folder"):
        patched("*** Delete File: d/gone\n*** Add File: d\n+x", {"d/gone": "", "d/e/kept": ""})


def test_hunks_may_come_out_of_order(patched):
    patch = f"{HEAD}@@\n{HUNK}@@\n-def f():\n+def e():\n"
    assert patched(patch) == {"m.py": IN_G.replace("def f", "def e")}


TEXTS = st.text("ab\n", max_size=60)


@pytest.mark.slow
@given(TEXTS, TEXTS)
def test_the_diff_that_is_shown_is_a_patch_that_makes_the_change(before, after):
    if before != after:
        (file,) = parse_patch(HEAD + "\n".join(diff(Text(before), Text(after))), lambda _: True)
        assert apply_hunks(Text(before), file.hunks) == Text(after)


@pytest.mark.slow
@given(st.text("ab\r\n", max_size=40))
def test_saving_the_same_text_changes_no_byte(saved):
    assert Text(saved).with_content(Text(saved).plain) == Text(saved)


def test_far_apart_changes_to_a_long_mixed_file_touch_only_their_lines():
    old = [f"line {n}" + ("\r\n" if n % 3 else "\n") for n in range(20_000)]
    new = [*old[:5], *old[6:19_000], "changed\r\n", *old[19_001:]]
    before, after = Text("".join(old)), Text("".join(new))
    assert before.with_content(after.plain) == after
    assert list(diff(before, after)) == [line.rstrip() for line in difflib.unified_diff(old, new)][2:]
