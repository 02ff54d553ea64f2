"""Hot folders on SFTP and in S3, which real workers watch."""

import json
import time
from contextlib import closing

import pytest
from support.file_servers import HOST, LOGIN, PASSWORD, Bucket, SftpServer, silent_port
from support.sites import eventually

pytestmark = pytest.mark.slow

PROJECT = """
imports:
  log: {from: 'log-*.csv', into: db.log, mode: append, columns: {name: {file: name}}}
plans:
  p: {imports: log, schedule: [%s]}
"""


@pytest.fixture
def site(lite_site, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    lite_site.db.execute("create table log (id integer primary key, n integer not null, name text)")
    return lite_site


@pytest.fixture
def sftp(tmp_path, write):
    (folder := tmp_path / "served").mkdir()
    with closing(SftpServer(folder, tmp_path / "keys")) as server:
        server.put = lambda name, content: write("sending", content).rename(write(f"served/{name}", ""))
        server.read = lambda name: (folder / name).read_bytes()
        server.names = lambda: sorted(str(e.relative_to(folder)) for e in folder.rglob("*") if e.is_file())
        server.watch = f"watch: '{server.url}/~/in', known_hosts: keys/known_hosts"
        yield server


@pytest.fixture
def bucket(s3):
    with closing(Bucket()) as made:
        made.watch = f"watch: '{made.url}/in'"
        yield made


def loaded(site):
    return [n for (n,) in site.db.rows("select n from log order by id")]


@pytest.mark.parametrize("kind", ["sftp", "bucket"])
def test_files_load_once_and_in_order_and_end_beside_their_results(site, request, cli, home, kind):
    server = request.getfixturevalue(kind)
    site.define(PROJECT % f"{{{server.watch}, complete: marker, wait: 1s}}")
    files = {
        "log-10.csv": "n\n10\n",
        "log-9.csv": "n\n9\nx\n",
        "log-11 [ü].csv": "n\n11\n",
        "log-12.csv": "m\n1\n",
    }
    for name, text in files.items():
        server.put(f"in/{name}", text.encode())
        server.put(f"in/{name}.done", b"")
    server.put("in/log-13.csv", b"n\n13\n")
    workers = site.workers(2)
    expected = [
        f"in/archive/log-{each}.csv{end}" for each in (10, "11 [ü]", 9) for end in ("", ".result.json")
    ]
    expected += ["in/archive/log-9.csv.log.rejects.csv", "in/log-13.csv"]
    expected += ["in/error/log-12.csv", "in/error/log-12.csv.result.json"]
    eventually(lambda: server.names() == sorted(expected), 120)
    assert site.db.rows("select n, name from log order by id") == [
        (9, "log-9.csv"),
        (10, "log-10.csv"),
        (11, "log-11 [ü].csv"),
    ]
    assert json.loads(server.read("in/archive/log-9.csv.result.json"))["status"] == "partial"
    assert b",x" in server.read("in/archive/log-9.csv.log.rejects.csv")

    server.put("in/log-9.csv", b"n\n99\n")
    server.put("in/log-9.done", b"")
    eventually(lambda: "in/archive/run-5/log-9.csv" in server.names())
    assert loaded(site) == [9, 10, 11, 99]
    site.close()  # so that no draft comes and goes while the files are read
    told = [each.said() for each in workers] + [cli("schedules").stdout, cli("schedules", "--json").stdout]
    kept = [each.read_bytes() for each in home.rglob("*") if each.is_file()] + [
        *map(server.read, server.names())
    ]
    assert PASSWORD not in "".join(told)
    assert "SSH connection" not in "".join(told)
    assert PASSWORD.encode() not in b"".join(kept)


def test_a_worker_that_comes_second_leaves_no_second_result(site, sftp):
    site.define(PROJECT % f"{{{sftp.watch}, complete: renamed}}")
    site.workers(2)
    sftp.slow_paths["in/archive/log-1.csv"] = 8
    sftp.put("in/log-1.csv", b"n\n1\n")
    eventually(lambda: "in/archive/log-1.csv" in sftp.names())
    assert sftp.slow_paths == {}
    time.sleep(9)  # until the slow one has had its answer
    assert sftp.names() == ["in/archive/log-1.csv", "in/archive/log-1.csv.result.json"]


@pytest.mark.parametrize("can_overwrite", [True, False])
def test_a_result_appears_whole_in_the_place_of_an_old_one(site, sftp, can_overwrite):
    site.define(PROJECT % f"{{{sftp.watch}, complete: renamed}}")
    sftp.can_overwrite = can_overwrite
    sftp.put(result := "in/archive/log-1.csv.result.json", b"old")
    sftp.put("in/log-1.csv", b"n\n1\n")
    site.workers()
    eventually(lambda: sftp.names() == ["in/archive/log-1.csv", result])
    assert json.loads(sftp.read(result))["status"] == "succeeded"
    assert [each.endswith(".tmp") for each in sftp.opened] == [True]


def test_one_slow_listing_does_not_put_off_the_next(site, sftp):
    site.define(PROJECT % f"{{{sftp.watch}, complete: renamed}}")
    sftp.put("in/log-1.csv", b"n\n1\n")
    sftp.delays.append(6)
    site.workers(1)
    eventually(lambda: loaded(site) == [1], 90)
    assert sftp.delays == []


@pytest.mark.parametrize(("left", "expected"), [(b"n\n1\n", [1]), (b"n\n2\n", [1, 2])])
@pytest.mark.parametrize("is_in_parts", [False, True])
def test_after_a_crash_between_copy_and_delete_only_the_same_file_is_dropped(
    site, bucket, left, expected, is_in_parts
):
    site.define(PROJECT % f"{{{bucket.watch}, complete: renamed}}")
    if is_in_parts:
        upload = {"Bucket": "bucket", "Key": "in/log-1.csv"}
        upload["UploadId"] = bucket.client.create_multipart_upload(**upload)["UploadId"]
        tag = bucket.client.upload_part(**upload, PartNumber=1, Body=left)["ETag"]
        parts = {"Parts": [{"ETag": tag, "PartNumber": 1}]}
        bucket.client.complete_multipart_upload(**upload, MultipartUpload=parts)
    else:
        bucket.put("in/log-1.csv", left)
    bucket.put("in/processing/log-1.csv", b"n\n1\n")
    site.workers()
    eventually(lambda: all(each.startswith("in/archive/") for each in bucket.names()))
    assert loaded(site) == expected


def test_a_server_that_is_down_is_a_trouble_until_it_is_back(site, sftp, cli):
    site.define(PROJECT % f"{{{sftp.watch}, complete: renamed}}")
    [worker] = site.workers()
    eventually((sftp.folder / "in").is_dir)
    sftp.stop()
    eventually(lambda: "cannot be used" in worker.said())
    assert "cannot be used" in cli("schedules").stdout
    (sftp.folder / "in/log-1.csv").write_text("n\n1\n")
    sftp.start()
    eventually(lambda: "in/archive/log-1.csv" in sftp.names())
    assert loaded(site) == [1]
    assert "cannot be used" not in cli("schedules").stdout
    assert PASSWORD not in worker.said()


def test_a_missing_bucket_is_a_trouble(site, s3):
    site.define(PROJECT % "{watch: 's3://absent/in'}")
    [worker] = site.workers()
    eventually(lambda: "bucket does not exist" in worker.said())


def test_a_silent_server_holds_up_no_other_folder(site):
    with silent_port() as port:
        site.define(PROJECT % f"{{watch: 'sftp://{LOGIN}{HOST}:{port}/in'}}, {{watch: in, settle: 0.1s}}")
        site.write("in/log-1.csv", "n\n1\n")
        [worker] = site.workers()
        eventually((site.folder / "in/archive/log-1.csv").exists)
        assert "cannot be used" not in worker.said()  # it is still waiting for the server


def test_a_file_that_grows_on_the_server_is_loaded_again_and_a_repeat_is_not(site, sftp, tmp_path):
    site.define(PROJECT % f"{{{sftp.watch}, settle: 0.1s}}")
    sftp.put("in/log-1.csv", b"n\n1\n2")
    site.workers()
    eventually(lambda: "in/archive/log-1.csv" in sftp.names())
    with (tmp_path / "served/in/archive/log-1.csv").open("a") as file:
        file.write("0\n3\n")
    eventually(lambda: len(site.runs("succeeded")) == 3)
    sftp.put("in/log-1.csv", b"n\n1\n20\n3\n")
    eventually(lambda: "in/archive/run-4/log-1.csv" in sftp.names())
    assert loaded(site) == [1, 20, 3]
