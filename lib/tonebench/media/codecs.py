"""Speech through a real encoder and decoder, and back in step with the original."""

import io
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import soundfile
import soxr

from tonebench.media.audio import SAMPLE_RATE

_TAIL = SAMPLE_RATE // 5  # silence that pushes the last samples through the codec's delay
_MP3_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)

Transmit = Callable[[np.ndarray, int, int | None], np.ndarray]  # of samples, their rate and kbit/s


@dataclass(frozen=True)
class Codec:
    title: str
    sample_rate: int
    transmit: Transmit
    default_kilobits: int | None = None
    kilobits: Container[int] = ()
    allowed: str = "has a fixed bit rate"


def _with_libsndfile(subtype: str) -> Transmit:
    def transmit(samples: np.ndarray, rate: int, _: int | None) -> np.ndarray:
        encoded = io.BytesIO()
        soundfile.write(encoded, _as_pcm(samples), rate, subtype, format="WAV")
        encoded.seek(0)
        with soundfile.SoundFile(encoded) as sound:
            return sound.read(len(samples), dtype="float32")

    return transmit


def _with_ffmpeg(encoder_name: str, decoder_name: str, sample_format: str) -> Transmit:
    def transmit(samples: np.ndarray, rate: int, kilobits: int | None) -> np.ndarray:
        import av

        encoder: Any = av.CodecContext.create(encoder_name, "w")
        decoder: Any = av.CodecContext.create(decoder_name, "r")
        encoder.format, encoder.time_base = sample_format, Fraction(1, rate)
        for context in (encoder, decoder):
            context.sample_rate, context.layout = rate, "mono"
        if kilobits:
            encoder.bit_rate = 1000 * kilobits
        frame = av.AudioFrame.from_ndarray(_as_pcm(samples)[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        packets = [*encoder.encode(frame), *encoder.encode(None)]
        # The first time stamp is minus the codec's delay. Bare packets keep the decoder from
        # taking it off a second time.
        delay = -packets[0].pts
        frames = [f for packet in packets for f in decoder.decode(av.Packet(bytes(packet)))]
        decoded = _as_floats(frames)
        if frames[0].sample_rate != rate:  # Opus decodes at 48 kHz
            decoded = soxr.resample(decoded, frames[0].sample_rate, rate)
        return decoded[delay:]

    return transmit


def _as_pcm(samples: np.ndarray) -> np.ndarray:
    return np.clip(np.round(samples * 32768), -32768, 32767).astype(np.int16)


def _as_floats(frames: Iterable[Any]) -> np.ndarray:
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return samples / np.float32(32768) if samples.dtype == np.int16 else samples


CODECS = {
    "g711": Codec("G.711 µ-law", 8000, _with_libsndfile("ULAW")),
    "gsm": Codec("GSM 06.10", 8000, _with_libsndfile("GSM610")),
    "g722": Codec("G.722", SAMPLE_RATE, _with_ffmpeg("g722", "g722", "s16")),
    "opus": Codec(
        "Opus",
        SAMPLE_RATE,
        _with_ffmpeg("libopus", "libopus", "s16"),
        default_kilobits=16,
        kilobits=range(6, 257),
        allowed="takes 6k to 256k",
    ),
    "mp3": Codec(
        "MP3",
        SAMPLE_RATE,
        _with_ffmpeg("libmp3lame", "mp3float", "s16p"),
        default_kilobits=32,
        kilobits=_MP3_RATES,
        allowed=f"at 16 kHz takes {', '.join(f'{rate}k' for rate in _MP3_RATES)}",
    ),
}


def through_codec(samples: np.ndarray, codec: Codec, kilobits: int | None) -> np.ndarray:
    """The same number of samples at 16 kHz, without the codec's delay."""
    sent, rate = np.pad(samples.astype(np.float32), (0, _TAIL)), codec.sample_rate
    if rate == SAMPLE_RATE:
        return codec.transmit(sent, rate, kilobits)[: len(samples)]
    received = codec.transmit(soxr.resample(sent, SAMPLE_RATE, rate), rate, kilobits)
    return soxr.resample(received, rate, SAMPLE_RATE)[: len(samples)]
