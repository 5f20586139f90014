"""Live sources, against RTSP and HTTP streams that the tests serve on loopback."""

import base64
import io
import json
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from http.client import parse_headers
from itertools import count, islice
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from subprocess import PIPE, Popen
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

import wasp_pose
from support import wasp
from support.layouts import write_video
from support.servers import free_port
from wasp_pose import UserError
from wasp_pose.media import live
from wasp_pose.media.live import live_source, read_live
from wasp_pose.media.video import read_frames

FPS = 50  # not the 25 that FFmpeg assumes
LOGIN = "viewer:hunter2"
SDP = b"v=0\r\ns=Test\r\nc=IN IP4 127.0.0.1\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"


def picture(number):
    """Its brightness tells its number."""
    return np.full((48, 64, 3), 2 * number % 256, np.uint8)


class Camera(StreamRequestHandler):
    """Asks for a password, and then sends frames at its own pace."""

    def handle(self):
        with suppress(ConnectionError):
            while line := self.rfile.readline().decode():
                method, path, self.protocol = line.split()
                self.headers = parse_headers(self.rfile)
                if (
                    self.headers["Authorization"]
                    != f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
                ):
                    self.reply("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"', b"")
                elif path.endswith(".ts"):
                    return self.reply("200 OK", body=Path("clip.ts").read_bytes())
                elif method == "GET":
                    return self.send_mjpeg()
                elif method == "PLAY":
                    return self.send_rtp()
                else:
                    transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"
                    self.reply("200 OK", transport, SDP * (method == "DESCRIBE"))

    def reply(self, status, header="Server: test", body=None):
        lines = [f"{self.protocol} {status}", f"CSeq: {self.headers['CSeq']}", "Session: 1", header]
        lines += [] if body is None else [f"Content-Length: {len(body)}"]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + (body or b""))

    def paced(self):
        start = time.monotonic()
        for number in count():
            time.sleep(max(start + number / FPS - time.monotonic(), 0))
            self.server.sent.append(time.monotonic() - start)
            self.server.before_frame(number)
            yield number

    def send_mjpeg(self):
        self.reply("200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame")
        for number in self.paced():
            Image.fromarray(picture(number)).save(jpeg := io.BytesIO(), "JPEG")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")

    def send_rtp(self):
        def send(packet):  # interleaved with RTSP: channel 0 has the frames, and 1 the reports
            self.wfile.write(struct.pack(">cBH", b"$", packet[1] == 200, len(packet)) + packet)

        self.reply("200 OK", body=b"")
        output = av.open(SimpleNamespace(write=send), "w", "rtp", options={"packetsize": "1400"})
        stream = output.add_stream("libx264", rate=FPS, options={"tune": "zerolatency"})
        stream.height, stream.width = picture(0).shape[:2]
        for number in self.paced():
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number))))


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        server.daemon_threads, server.sent, server.before_frame = True, [], lambda number: None
        server.host = f"127.0.0.1:{server.server_address[1]}"
        server.url = lambda scheme, path="main": f"{scheme}://{LOGIN}@{server.host}/{path}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_slow_reader_gets_the_newest_frames_with_their_real_times(camera, scheme):
    frames, lags = [], []
    for frame in islice(read_live(live_source(camera.url(scheme))), 6):
        frames.append(frame)
        lags.append(len(camera.sent) - frame.number)
        time.sleep(0.3)
    last = frames[-1]
    assert last.number > FPS and lags[-1] < FPS / 2
    assert last.image.mean() == pytest.approx(picture(last.number).mean(), abs=3)
    assert last.time == pytest.approx(camera.sent[last.number], abs=0.3)


def test_track_takes_a_stream_and_lets_go_of_it(camera, saved):
    model, before = wasp_pose.load(saved()), set(threading.enumerate())
    tracked = list(islice(model.track(camera.url("rtsp")), 3))
    assert [poses.track_ids.tolist() for poses in tracked] == [[0]] * 3
    assert tracked[0].time < tracked[1].time < tracked[2].time
    assert not [t for t in set(threading.enumerate()) - before if "receive" in t.name]


UNTIL_CTRL_C = """
import json, signal, sys, wasp_pose
handler = signal.getsignal(signal.SIGINT)
counts = wasp_pose.predict(*sys.argv[1:], out="p.json", draw="drawn")
assert signal.getsignal(signal.SIGINT) is handler
print(json.dumps({"images": counts.images, "dropped_frames": counts.dropped_frames}))
"""


def test_ctrl_c_saves_everything_without_the_password(camera, saved):
    """In a process of its own, so that the signal cannot end a worker that ran other tests."""

    def press_ctrl_c(number):
        if number == FPS:
            process.send_signal(signal.SIGINT)

    camera.before_frame, url = press_ctrl_c, camera.url("http", "pwd=hunter2?token=hunter2")
    command = sys.executable, "-c", UNTIL_CTRL_C, saved(), url
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True) as process:
        output, messages = process.communicate(timeout=300)
    assert process.returncode == 0, messages
    counts = SimpleNamespace(**json.loads(output))

    records = json.loads(Path("p.json").read_text())
    assert len(records) == counts.images > 0
    assert records[-1]["frame"] + 1 == counts.images + counts.dropped_frames
    assert {record["file_name"] for record in records} == {f"http://{camera.host}"}
    video, summary = sorted(Path("drawn").iterdir())
    assert len(list(read_frames(video))) == counts.images
    assert "hunter2" not in str([records, video, summary, output, messages])


def test_a_stream_that_stalls_saves_its_results_and_says_so(camera, saved, monkeypatch):
    monkeypatch.setattr(live, "TIMEOUT_SECONDS", 1)
    camera.before_frame = lambda number: time.sleep(5 * (number == 20))
    with pytest.raises(UserError, match=f"http://{camera.host} (does not answer|cannot be read)"):
        wasp_pose.predict(saved(), camera.url("http"), out="p.json")
    assert json.loads(Path("p.json").read_text())[-1]["frame"] == 19


def test_a_file_behind_a_url_loses_no_frame(camera, tmp_path):
    write_video(tmp_path / "clip.ts", [picture(n) for n in range(20)], rate=25)
    numbers = []
    for frame in read_live(live_source(camera.url("http", "clip.ts"))):
        numbers.append(frame.number)
        time.sleep(0.01)
    assert numbers == list(range(20))


def test_the_command_never_echoes_a_password(camera, version_1):
    done = wasp("predict", "onnx", camera.url("rtsp").replace("2@", "2wrong@"), succeeds=False)
    assert f"Error: rtsp://{camera.host} cannot be read" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "changes",
    [
        {"inputs": "http://me:hunter2@HOST/a"},
        {"inputs": Path("http://me:hunter2@HOST/a")},
        {"inputs": "ftp://me:hunter2@HOST/a.mp4"},
        {"inputs": ["a.jpg", "http://me:hunter2@HOST/a"]},
        {"boxes": "http://me:hunter2@HOST/boxes.json"},
        {"detector": "http://me:hunter2@HOST/detector"},
        {"model": "http://me:hunter2@HOST/model"},
    ],
)
def test_no_refusal_repeats_a_password(saved, changes, capfd):
    def local(value):
        if isinstance(value, list):
            return [*map(local, value)]
        return type(value)(str(value).replace("HOST", f"127.0.0.1:{free_port()}"))

    arguments = {"model": saved(), "inputs": "a.jpg"} | {k: local(v) for k, v in changes.items()}
    with pytest.raises(UserError) as refusal:
        wasp_pose.predict(**arguments)
    assert "hunter2" not in str([refusal.value, capfd.readouterr()])


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://me:p@ss@camera.example:554/main", "rtsp://camera.example:554"),
        ("rtsp://me:12/ss@camera.example/main", "rtsp://stream"),
        ("http://camera.example/video?pwd=p@ss", "http://stream"),
        ("HTTP://[::1]:80", "http://[::1]:80"),
        (0, "camera 0"),
        ("1", "camera 1"),
    ],
)
def test_a_live_sources_name(source, name):
    assert live_source(source).name == name and "ss" not in repr(live_source(source))


def test_a_folder_named_by_a_number_is_no_camera():
    Path("1").mkdir()
    assert live_source("1") is None


def test_a_missing_camera_is_named(saved):
    with pytest.raises(UserError, match="camera 97 gives no picture"):
        wasp_pose.predict(saved(), "97", out="p.json")
    assert not list(Path().iterdir())
