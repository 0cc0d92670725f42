"""Send speech through a real encoder and decoder, and align it with the original again."""

import io
from collections.abc import Container
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import soundfile
import soxr

from tonebench.media.audio import SAMPLE_RATE

_TAIL = SAMPLE_RATE // 5  # silence that pushes the last samples through the codec's delay
_MP3_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)


@dataclass(frozen=True)
class Codec:
    """A codec, either of libsndfile (with a `wav_subtype`) or of FFmpeg (with an `encoder`)."""

    title: str
    sample_rate: int = SAMPLE_RATE
    wav_subtype: str = ""
    encoder: str = ""
    decoder: str = ""
    sample_format: str = "s16"
    default_kbps: int | None = None
    allowed_kbps: Container[int] = ()
    kbps_rule: str = "has a fixed bit rate"  # follows the title in a message


CODECS = {
    "g711": Codec("G.711 µ-law", sample_rate=8000, wav_subtype="ULAW"),
    "gsm": Codec("GSM 06.10", sample_rate=8000, wav_subtype="GSM610"),
    "g722": Codec("G.722", encoder="g722", decoder="g722"),
    "opus": Codec(
        "Opus",
        encoder="libopus",
        decoder="libopus",
        default_kbps=16,
        allowed_kbps=range(6, 257),
        kbps_rule="takes 6k to 256k",
    ),
    "mp3": Codec(
        "MP3",
        encoder="libmp3lame",
        decoder="mp3float",
        sample_format="s16p",
        default_kbps=32,
        allowed_kbps=_MP3_KBPS,
        kbps_rule=f"at 16 kHz takes {', '.join(f'{kbps}k' for kbps in _MP3_KBPS)}",
    ),
}


def apply_codec(samples: np.ndarray, codec: Codec, kbps: int | None) -> np.ndarray:
    """Encode and decode a clip. The result has as many samples at 16 kHz, and no delay."""
    sent = np.pad(samples.astype(np.float32), (0, _TAIL))
    pcm = _to_pcm(_resample(sent, SAMPLE_RATE, codec.sample_rate))
    if codec.wav_subtype:
        received = _through_libsndfile(pcm, codec)
    else:
        received = _through_ffmpeg(pcm, codec, kbps)
    return _resample(received, codec.sample_rate, SAMPLE_RATE)[: len(samples)]


def _through_libsndfile(pcm: np.ndarray, codec: Codec) -> np.ndarray:
    encoded = io.BytesIO()
    soundfile.write(encoded, pcm, codec.sample_rate, codec.wav_subtype, format="WAV")
    encoded.seek(0)
    with soundfile.SoundFile(encoded) as sound:
        return sound.read(len(pcm), dtype="float32")


def _through_ffmpeg(pcm: np.ndarray, codec: Codec, kbps: int | None) -> np.ndarray:
    import av

    encoder = av.CodecContext.create(codec.encoder, "w")
    decoder = av.CodecContext.create(codec.decoder, "r")
    encoder.format = codec.sample_format
    encoder.time_base = Fraction(1, codec.sample_rate)
    for context in (encoder, decoder):
        context.sample_rate = codec.sample_rate
        context.layout = "mono"
    if kbps:
        encoder.bit_rate = 1000 * kbps

    clip = av.AudioFrame.from_ndarray(pcm[np.newaxis], "s16", "mono")
    clip.sample_rate = codec.sample_rate
    clip.pts = 0
    packets = [*encoder.encode(clip), *encoder.encode(None)]  # None flushes
    # The first time stamp is minus the codec's delay. Bare packets keep the decoder from
    # taking it off a second time.
    delay = -packets[0].pts
    frames = []
    for packet in packets:
        frames += decoder.decode(av.Packet(bytes(packet)))

    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    if decoded.dtype == np.int16:
        decoded = decoded / np.float32(32768)
    decoded = _resample(decoded, frames[0].sample_rate, codec.sample_rate)  # Opus gives 48 kHz
    return decoded[delay:]


def _resample(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def _to_pcm(samples: np.ndarray) -> np.ndarray:
    return np.clip(np.round(samples * 32768), -32768, 32767).astype(np.int16)
