from tests.features.files.reports import REPORT, TABLE, asks_for_report


def test_a_file_of_a_send_is_downloaded(connect, service):
    client = connect(service.url)
    [file] = client.send(client.create_session(agent={"tools": [REPORT]}), asks_for_report())["files"]
    assert client.download(file) == TABLE
