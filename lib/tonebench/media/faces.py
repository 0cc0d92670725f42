"""Find a video's face, and measure how its mouth moves. OpenCV does both without a download."""

import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from scipy import ndimage

from tonebench.media.video import frames_at

FPS = 25
DETECTOR = "OpenCV's frontal-face cascade"
RULES = 1  # raise this with any change that alters a track or a mouth's motion

_SEARCH_PIXELS = 192  # a frame's shorter side is scaled to this before it is searched
_MIN_FACE_PIXELS = 32  # at that scale
_MIN_FACE_SHARE = 0.5  # of the frames, in which a face must be found
_SMOOTHING_FRAMES = 13
_PADDING_GREY = 110  # what SyncNet was trained with beyond a frame's edge
_MOUTH_PIXELS = 48

_importing = threading.Lock()
_per_thread = threading.local()  # a cascade cannot be shared between threads


def face_track(path: Path) -> np.ndarray:
    """Return a row for each frame at 25 fps: the face's centre x and y, and half its side.

    Gaps are interpolated, and the track is smoothed. It has no rows if too few frames have a face.
    """
    faces = np.fromiter(map(_largest_face, frames_at(path, FPS)), (float, 3))
    detected = np.flatnonzero(~np.isnan(faces[:, 0]))
    if len(detected) < max(1, _MIN_FACE_SHARE * len(faces)):
        return faces[:0]
    columns = [np.interp(range(len(faces)), detected, column) for column in faces[detected].T]
    track = np.column_stack(columns)
    return ndimage.median_filter(track, size=(_SMOOTHING_FRAMES, 1), mode="nearest")


def face_crops(path: Path, track: np.ndarray, pixels: int) -> Iterator[np.ndarray]:
    """Yield a square around the face in each frame. The framing is SyncNet's, low on the face."""
    for frame, (x, y, half) in zip(frames_at(path, FPS), track, strict=True):
        yield _crop_square(frame, x - 1.4 * half, y - half, 2.8 * half, pixels)


def mouth_opening(path: Path, track: np.ndarray) -> np.ndarray:
    """Return, between each two frames, how much faster the jaw falls than the upper lip."""
    speeds = []
    previous = None
    for frame, face in zip(frames_at(path, FPS), track, strict=True):
        if previous is not None:
            # One box for both frames, or the detector's jitter would count as motion.
            fall = _downward_flow(_crop_mouth(previous, face), _crop_mouth(frame, face))
            upper_lip_rows = _MOUTH_PIXELS // 3
            speeds.append(fall[upper_lip_rows:].mean() - fall[:upper_lip_rows].mean())
        previous = frame
    return np.array(speeds, float)


def _opencv() -> ModuleType:
    """Import OpenCV, which is slow. A thread that did so beside another would get half of it."""
    with _importing:
        return import_module("cv2")


def _largest_face(frame: np.ndarray) -> tuple[float, float, float]:
    """Return the largest face's centre x and y and half its side, or NaNs if there is no face."""
    cv2 = _opencv()
    if not hasattr(_per_thread, "cascade"):
        model = f"{cv2.data.haarcascades}haarcascade_frontalface_default.xml"
        _per_thread.cascade = cv2.CascadeClassifier(model)
    scale = _SEARCH_PIXELS / min(frame.shape[:2])
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    border = _SEARCH_PIXELS // 8  # so that a face is found in a tight crop too
    padded = cv2.copyMakeBorder(small, border, border, border, border, cv2.BORDER_REPLICATE)
    boxes = _per_thread.cascade.detectMultiScale(
        padded, scaleFactor=1.15, minNeighbors=4, minSize=(_MIN_FACE_PIXELS, _MIN_FACE_PIXELS)
    )
    if not len(boxes):
        return np.nan, np.nan, np.nan
    # The widest, with ties broken by position so that the detector's order does not matter.
    left, top, side, _ = max(boxes.tolist(), key=lambda box: (box[2], box))
    half = side / 2
    return (left - border + half) / scale, (top - border + half) / scale, half / scale


def _crop_square(
    frame: np.ndarray, left: float, top: float, side: float, pixels: int
) -> np.ndarray:
    """Cut out a square and resize it to `pixels`. What lies beyond the frame's edge is grey."""
    cv2 = _opencv()
    left = round(left)
    top = round(top)
    side = max(1, round(side))
    visible = frame[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    height, width, _ = visible.shape
    top_margin = max(-top, 0)
    left_margin = max(-left, 0)
    square = np.full((side, side, 3), _PADDING_GREY, np.uint8)
    square[top_margin : top_margin + height, left_margin : left_margin + width] = visible
    interpolation = cv2.INTER_AREA if side > 2 * pixels else cv2.INTER_LINEAR
    return cv2.resize(square, (pixels, pixels), interpolation=interpolation)


def _crop_mouth(frame: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Cut out the lips and jaw in grey, given a row of a face track."""
    cv2 = _opencv()
    x, y, half = face
    mouth = _crop_square(frame, x - 0.45 * half, y + 0.2 * half, 0.9 * half, _MOUTH_PIXELS)
    return cv2.cvtColor(mouth, cv2.COLOR_RGB2GRAY)


def _downward_flow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return how far each pixel moved down between two grey images."""
    cv2 = _opencv()
    flow = cv2.calcOpticalFlowFarneback(
        before,
        after,
        flow=np.zeros((*before.shape, 2), np.float32),
        pyr_scale=0.5,
        levels=2,
        winsize=9,
        iterations=3,
        poly_n=5,
        poly_sigma=1.1,
        flags=0,
    )
    return flow[..., 1]
