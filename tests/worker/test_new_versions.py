"""A process stores its agents before it runs any send, so that new code never meets the spec of the last start."""

import pytest

pytestmark = pytest.mark.slow


def test_a_send_that_was_queued_across_a_restart_gets_the_new_version_of_its_agent(launch, tmp_path):
    # The agents before it give a process time to claim the send.
    others = "".join(f"[agents.other{n}]\n" for n in range(20))
    (config := tmp_path / "everloop.toml").write_text(f'{others}[agents.shop]\ninstructions = "Old."')
    session = launch("serve", "--no-worker", config=config).api.session(session={"agent": "shop"})
    session.start("Hello.")
    config.write_text(config.read_text().replace("Old.", "New."))
    launch(config=config)
    assert session.wait()["agent_version"] == 2
