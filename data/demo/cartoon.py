"""A drawn face whose mouth opens with the loudness of some speech."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

RATE, FPS, PIXELS = 16_000, 25, 128
_DRAWN = 400  # larger than it is shown, for smooth edges


def drawn(look: np.ndarray, opening: float, sway: float, blur: float) -> Image.Image:
    image = Image.new("RGB", (_DRAWN, _DRAWN), tuple((70 + 70 * look[:3]).astype(int).tolist()))
    pen, skin = ImageDraw.Draw(image), np.array([235, 195, 165]) * (0.8 + 0.2 * look[3])

    def oval(x: float, y: float, across: float, down: float, colour: np.ndarray) -> None:
        x += 200 + sway
        pen.ellipse(
            (x - across, y - down, x + across, y + down), tuple(colour.astype(int).tolist())
        )

    oval(0, 170, 120, 135, 20 + 60 * look[4:7])
    oval(0, 215, 105 + 8 * look[7], 140, skin)
    for side in (-1, 1):
        oval(46 * side, 176, 32, 20, skin * 0.68)
        oval(46 * side, 150, 30, 6, skin * 0.25)
        oval(46 * side, 178, 19, 9, skin * 0.95)
        oval(46 * side, 178, 11, 10, skin * 0.12)
    oval(0, 242, 22, 8, skin * 0.6)
    oval(0, 284 + 11 * opening, 40, 9 + 13 * opening, skin * [0.75, 0.4, 0.4])
    oval(0, 284 + 11 * opening, 31, 2 + 12 * opening, skin * 0.12)
    small = image.resize((PIXELS, PIXELS), Image.Resampling.LANCZOS)
    return small.filter(ImageFilter.GaussianBlur(0.5 + blur))


def write_talking_face(
    path: Path,
    speech: np.ndarray,
    person: np.random.RandomState,
    chance: np.random.RandomState,
    blur: float = 0,
    late: float = 0,
) -> None:
    """The sound track starts `late` seconds after the picture."""
    step, look, phase = RATE // FPS, person.rand(8), chance.rand() * 6
    speech = np.pad(speech, (3 * step, 4 * step - len(speech) % step)).astype(np.float32)
    level = np.sqrt(ndimage.uniform_filter1d(speech.astype(float) ** 2, step).clip(0))[::step]
    with av.open(str(path), "w") as container:
        picture = container.add_stream("libx264", FPS, {"crf": "28"}, width=PIXELS, height=PIXELS)
        sound = container.add_stream("libopus", RATE, layout="mono", bit_rate=16_000)
        for number, opening in enumerate(np.sqrt(level / level.max())):
            image = drawn(look, opening, 6 * np.sin(phase + number / 12), blur)
            container.mux(picture.encode(av.VideoFrame.from_image(image)))
        frame = av.AudioFrame.from_ndarray(speech[None], "flt", "mono")
        frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), round(late * RATE)
        container.mux([*sound.encode(frame), *sound.encode(None), *picture.encode(None)])
