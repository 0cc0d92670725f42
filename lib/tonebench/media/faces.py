"""Where a video's face is, and how its mouth moves. OpenCV does both without a download."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from tonebench.media.video import frames_at

FPS = 25
DETECTOR = "OpenCV's frontal-face cascade"
RULES = 1  # raise this with any change that alters a track or a mouth's motion

_SEARCHED_SIDE, _SMALLEST_FACE = 192, 32  # pixels: a frame's shorter side, and a face in that
_MIN_SHARE = 0.5  # of the frames, in which a face must be found
_SMOOTHED_FRAMES = 13
_GREY = 110  # what SyncNet was trained with beyond a frame's edge
_MOUTH_PIXELS = 48

_own = threading.local()  # a cascade cannot be shared between threads


def _largest_face(frame: np.ndarray) -> list[float]:
    import cv2

    if not hasattr(_own, "cascade"):
        folder = cv2.data.haarcascades  # type: ignore[attr-defined]
        _own.cascade = cv2.CascadeClassifier(f"{folder}haarcascade_frontalface_default.xml")
    scale = _SEARCHED_SIDE / min(frame.shape[:2])
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    border = _SEARCHED_SIDE // 8  # so that a face is found in a tight crop too
    small = cv2.copyMakeBorder(small, border, border, border, border, cv2.BORDER_REPLICATE)
    found = _own.cascade.detectMultiScale(small, 1.15, 4, minSize=(_SMALLEST_FACE,) * 2)
    if not len(found):
        return [np.nan] * 3
    left, top, side, _ = max(found.tolist(), key=lambda box: (box[2], box))
    return [n / scale for n in (left - border + side / 2, top - border + side / 2, side / 2)]


def face_track(path: Path) -> np.ndarray:
    """For each frame at 25 fps, the face's centre x and y and half its side. Empty if faceless."""
    boxes = np.fromiter(map(_largest_face, frames_at(path, FPS)), (float, 3))
    found = np.flatnonzero(~np.isnan(boxes[:, 0]))
    if len(found) < max(1, _MIN_SHARE * len(boxes)):
        return boxes[:0]
    filled = np.column_stack([np.interp(range(len(boxes)), found, c) for c in boxes[found].T])
    return ndimage.median_filter(filled, size=(_SMOOTHED_FRAMES, 1), mode="nearest")


def _cropped(frame: np.ndarray, left: float, top: float, side: float, pixels: int) -> np.ndarray:
    import cv2

    left, top, side = round(left), round(top), max(1, round(side))
    square = np.full((side, side, 3), _GREY, np.uint8)
    seen = frame[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    square[max(-top, 0) :, max(-left, 0) :][: seen.shape[0], : seen.shape[1]] = seen
    how = cv2.INTER_AREA if side > 2 * pixels else cv2.INTER_LINEAR
    return cv2.resize(square, (pixels, pixels), interpolation=how)


def face_crops(path: Path, track: np.ndarray, pixels: int) -> Iterator[np.ndarray]:
    """SyncNet's framing, which is low on the face."""
    for frame, (x, y, half) in zip(frames_at(path, FPS), track, strict=True):
        yield _cropped(frame, x - 1.4 * half, y - half, 2.8 * half, pixels)


def mouth_opening(path: Path, track: np.ndarray) -> np.ndarray:
    """Between each two frames, how much faster the lower lip and jaw fall than the upper lip."""
    import cv2

    speeds, previous = [], None
    for frame, (x, y, half) in zip(frames_at(path, FPS), track, strict=True):
        if previous is not None:
            # One box for both frames, or the detector's jitter would count as motion.
            box = (x - 0.45 * half, y + 0.2 * half, 0.9 * half, _MOUTH_PIXELS)
            pair: list[Any] = [
                cv2.cvtColor(_cropped(one, *box), cv2.COLOR_RGB2GRAY) for one in (previous, frame)
            ]
            fall = cv2.calcOpticalFlowFarneback(*pair, None, 0.5, 2, 9, 3, 5, 1.1, 0)[..., 1]  # type: ignore[call-overload]
            upper = _MOUTH_PIXELS // 3
            speeds.append(fall[upper:].mean() - fall[:upper].mean())
        previous = frame
    return np.array(speeds, float)
