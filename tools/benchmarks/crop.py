"""``reidbridge crop`` against bare decoding, on a video and on that video ten times over.

Each run is a process of its own, timed whole in CPU seconds. Linux only.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import av

DECODE = """
import av
with av.open(sys.argv[1]) as video:
    video.streams.video[0].thread_type = "AUTO"
    for frame in video.decode(video=0):
        {}
"""
PROGRAMS = {
    "decoding alone": DECODE.format("pass"),
    "decoding to RGB": DECODE.format("frame.to_ndarray(format='rgb24')"),
    "crop": "from reidbridge.cli import main\nassert not main(['crop', *sys.argv[1:]])",
}
# Unlike ru_maxrss, this does not start from the parent's memory.
PEAK = "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: float


def cost_of(program: str, video: Path, tracks: Path) -> Cost:
    with tempfile.TemporaryDirectory() as site:
        code = f"import sys\n{program}\n{PEAK}"
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        output = subprocess.check_output(
            [sys.executable, "-c", code, video, "--tracks", tracks, "-o", site]
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Cost(seconds, int(output.split()[-1]) / 1024)


def repeat(video: Path, tracks: Path, times: int, folder: Path) -> tuple[Path, Path, int]:
    """The same packets several times over, tracks to match, and the number of frames."""
    longer, frames, clock = folder / f"{times}{video.suffix}", 0, 0
    with av.open(longer, "w") as output:
        for turn in range(times):
            with av.open(video) as source:
                if not turn:
                    stream = output.add_stream_from_template(source.streams.video[0])
                start = clock
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.dts, packet.pts = packet.dts + start, packet.pts + start
                        frames, clock, packet.stream = frames + 1, clock + packet.duration, stream
                        output.mux(packet)
    rows = [line.split(",", 2) for line in tracks.read_text().splitlines()]
    numbers = 1 + max(int(track) for _, track, _ in rows)
    longer.with_suffix(".txt").write_text(
        "".join(
            f"{int(frame) + turn * frames // times},{int(track) + turn * numbers},{rest}\n"
            for turn in range(times)
            for frame, track, rest in rows
        )
    )
    return longer, longer.with_suffix(".txt"), frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("tracks", type=Path, help="in MOTChallenge's form")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"PyAV {av.__version__}, the median of {args.rounds} rounds")
    for times in args.times:
        with tempfile.TemporaryDirectory() as folder:
            video, tracks, frames = repeat(args.video, args.tracks, times, Path(folder))
            rounds = [
                [cost_of(program, video, tracks) for program in PROGRAMS.values()]
                for _ in range(args.rounds)
            ]
        costs = [sorted(runs)[len(runs) // 2] for runs in zip(*rounds, strict=True)]
        for name, (seconds, megabytes) in zip(PROGRAMS, costs, strict=True):
            print(
                f"{frames:,} frames, {name}: {seconds:.2f} CPU-s, {megabytes:.1f} MB; "
                f"crop has {seconds / costs[-1].cpu_seconds:.2f} of this speed"
            )


if __name__ == "__main__":
    main()
