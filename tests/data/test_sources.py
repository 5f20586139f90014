import io
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import layouts
from wasp_pose.core.errors import UserError
from wasp_pose.data.sources import fetch, holds_secret, public_name, unpack
from wasp_pose.formats.read import read_dataset


@pytest.fixture
def web(tmp_path):
    """The address of a server for `tmp_path`, and the paths that were downloaded from it."""
    downloads = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            downloads.append(self.path)
            super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", downloads
        server.shutdown()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_reads_as_its_folder(tmp_path, kind):
    layouts.penn_action(tmp_path / "Penn_Action")
    archive = shutil.make_archive(tmp_path / "penn", kind, tmp_path, "Penn_Action")
    assert (
        read_dataset(archive).labels_digest == read_dataset(tmp_path / "Penn_Action").labels_digest
    )


def test_a_publishers_archives_are_merged_with_the_split_file_beside_them(tmp_path):
    layouts.mpii(tmp_path / "mpii")
    for folder, kind in (("images", "gztar"), ("mpii_human_pose_v1_u12_2", "zip")):
        shutil.make_archive(tmp_path / "downloads" / folder, kind, tmp_path / "mpii", folder)
    shutil.copy(tmp_path / "mpii" / "valid.h5", tmp_path / "downloads")
    data = read_dataset(tmp_path / "downloads")
    assert data.labels_digest == read_dataset(tmp_path / "mpii").labels_digest
    assert (data.root / data.images.files[0]).is_file()


@pytest.mark.parametrize("member", ["../escape", "/tmp/escape", "a/../../escape"])
def test_members_outside_the_folder_are_refused(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, "x")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    for name in ("a.zip", "a.tar"):
        with pytest.raises(UserError, match="points outside"):
            read_dataset(tmp_path / name)


def test_a_link_out_of_the_folder_is_refused(tmp_path):
    link = tarfile.TarInfo("images")
    link.type, link.linkname = tarfile.SYMTYPE, "../../elsewhere"
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
    with pytest.raises(UserError, match="outside"):
        read_dataset(tmp_path / "a.tar")


def test_a_url_is_downloaded_once(tmp_path, web):
    layouts.lspet(tmp_path / "lspet")
    shutil.make_archive(tmp_path / "lspet", "zip", tmp_path / "lspet")
    address, downloads = web
    assert [len(read_dataset(f"http://{address}/lspet.zip").instances) for _ in range(2)] == [
        12,
        12,
    ]
    assert downloads == ["/lspet.zip"]


def test_a_failed_download_keeps_its_credentials_secret(web):
    with pytest.raises(UserError, match=r"absent\.zip could not be downloaded") as failure:
        read_dataset(f"http://me:hunter2@{web[0]}/absent.zip?signature=hunter2")
    assert "hunter2" not in str(failure.value)


def test_urls_that_differ_in_their_query_are_different_files(tmp_path, web):
    (tmp_path / "export.zip").write_text("x")
    first, second = (fetch(f"http://{web[0]}/export.zip?key={key}") for key in ("hunter2", "b"))
    assert first != second and web[1] == ["/export.zip?key=hunter2", "/export.zip?key=b"]
    assert "hunter2" not in str([first, *first.iterdir()])


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("ftp://me:hunter2@host/a.zip", "ftp://host/a.zip"),
        ("HTTPS://hunter2@host/a.zip?token=hunter2", "HTTPS://host/a.zip"),
        ("rtsp://me:hun/ter#2@?@host:554/a", "rtsp://host:554/a"),
        ("sftp:/me:hunter2@host/a.zip", "sftp:/host/a.zip"),
        ("ftp://me:hun ter2@host/a.zip", "ftp://host/a.zip"),
        ("ftp://me:12/hunter2@host/a.zip", "ftp://..."),
        ("ftp://host:8000/a.zip?key=p@hunter2", "ftp://..."),
        ("gs://host:8000/a@2x.zip", "gs://..."),
        ("gs://host:8000/a.zip", "gs://host:8000/a.zip"),
        ("gs://bucket/a@2x.zip", "gs://bucket/a@2x.zip"),
        ("C:/me@home/what?.zip", "C:/me@home/what?.zip"),
    ],
)
def test_no_password_is_shown_whatever_the_scheme(source, shown):
    assert public_name(source) == shown
    with pytest.raises(UserError) as failure:
        fetch(source)
    assert str(failure.value).startswith(f"{shown} does not exist")


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("http://me:12/hunter2@host/x", "http://..."),
        ("https://hunter2@host/x", "https://host/x"),
        ("http://proxy/?to=http://me:hunter2@host/x", "http://proxy/?to=http://host/x"),
        ("sqlite:///a/b@c.db", "sqlite:///a/b@c.db"),
        ("http://host:8265 or models:/pose@champion", "http://host:8265 or models:/pose@champion"),
    ],
)
def test_no_message_shows_a_password(written, shown):
    assert str(UserError(f"See {written} first.")) == f"See {shown} first."


def test_a_port_before_a_path_with_an_at_sign_is_no_password(tmp_path, web):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "export@2x.zip").write_text(folder)
    sources = [f"http://{web[0]}/{folder}/export@2x.zip" for folder in "ab"]
    assert [(fetch(source) / "export@2x.zip").read_text() for source in sources] == ["a", "b"]
    assert not holds_secret(sources[0])
    assert holds_secret("http://me:hunter2@host/a.zip") and holds_secret("s3://bucket/a?key=b")


@pytest.mark.parametrize("member", ["data.yaml", "labels/train/0.txt", "images/train/0.jpg"])
def test_archives_are_merged_only_where_their_files_agree(tmp_path, member):
    for name, text in (("a", "0.1"), ("same", "0.1"), ("other", "0.2")):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr(member, text)
            archive.writestr(".DS_Store", name)
    assert (unpack([tmp_path / "a.zip", tmp_path / "same.zip"]) / member).read_text() == "0.1"
    with pytest.raises(UserError, match=rf"a\.zip and .*other\.zip both hold {member}"):
        unpack([tmp_path / "a.zip", tmp_path / "other.zip"])
