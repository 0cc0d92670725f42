import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage
from sklearn.metrics.pairwise import polynomial_kernel
from torch_fidelity import feature_extractor_inceptionv3 as inception

from tests.protocols.multidialog.helpers import FACES, TURNS, graded, reasons, table, write_video
from tests.support import WHISPER, messages, values
from tonebench.cache import hash_file
from tonebench.media.video import frames_at
from tonebench.metrics.pictures import Gaussian, frechet_distance, kernel_distance
from tonebench.metrics.uncertainty import t_interval
from tonebench.models.image import ImageEncoder

DINO = "facebook/dinov2-small"


def distance(first, second):
    return frechet_distance(*(Gaussian(side.shape[1]).add(side) for side in (first, second)))


def by_scipy(first, second):
    one, two = np.cov(first.T), np.cov(second.T)
    means = np.square(first.mean(axis=0) - second.mean(axis=0)).sum()
    return means + np.trace(one + two - 2 * linalg.sqrtm(one @ two).real)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_the_frechet_distance_of_gaussians_is_the_closed_form(seed, width):
    chance = np.random.default_rng(seed)
    white = chance.normal(size=(700, width))
    white = linalg.orth(white - white.mean(axis=0)) * np.sqrt(699)  # its covariance is exactly I
    (scales, means), turn = (
        chance.uniform(0.1, 3, (2, 2, width)),
        linalg.orth(chance.normal(size=(width, width))),
    )
    sides = [Gaussian(width), Gaussian(width)]
    for side, scale, mean in zip(sides, scales, means, strict=True):
        for part in np.array_split((white * scale + mean) @ turn, 7):
            side.add(part)
    closed = np.square(np.subtract(*means)).sum() + np.square(np.subtract(*scales)).sum()
    assert frechet_distance(*sides) == pytest.approx(closed, abs=1e-8)


def test_the_kernel_distance_is_the_unbiased_estimate_and_its_replicates_leave_groups_out():
    x, y = np.random.default_rng(0).normal(size=(2, 600, 5))
    groups = np.arange(600) % 6

    def plain(kept):
        apart = groups[kept, None] != groups[kept]
        one, two, both = (
            polynomial_kernel(a[kept], b[kept])[apart].mean() for a, b in ((x, x), (y, y), (x, y))
        )
        return one + two - 2 * both

    estimate, replicates = kernel_distance(x, groups, y, groups, 6)
    assert [estimate.value, *replicates] == pytest.approx(
        [plain(groups != n) for n in range(-1, 6)]
    )


def test_the_kernel_distance_s_interval_holds_the_truth_when_frames_come_in_dialogues():
    chance, groups, held = np.random.default_rng(0), np.arange(120) % 20, 0

    def frames(shift):
        return (
            shift + 0.8 * chance.normal(size=(20, 4))[groups] + 0.6 * chance.normal(size=(120, 4))
        )

    intervals = [
        t_interval(kernel_distance(frames(1), groups, frames(0), groups, 20)[0]) for _ in range(300)
    ]
    x, y = chance.normal(size=(2, 2, 10**6, 4))
    pairs = ((x[0] + 1, x[1] + 1), (y[0], y[1]), (x[0] + 1, y[0]))
    truth = np.dot([1, 1, -2], [np.mean(((a * b).mean(axis=1) + 1) ** 3) for a, b in pairs])
    held = np.mean([interval.low < truth < interval.high for interval in intervals])
    assert held > 0.88


def test_on_real_faces_the_distance_rises_with_blur_and_equals_scipy_s(real_sample, tmp_path):
    clips = sorted((real_sample("talking-faces") / "real").iterdir())[:5]
    replies = {}
    for blur in (0, 2, 5):
        each = (
            [ndimage.gaussian_filter(f, (blur, blur, 0)) for f in frames_at(c, 1)] for c in clips
        )
        files = [
            write_video(tmp_path / f"{blur}-{n}.mkv", own, fps=1) for n, own in enumerate(each)
        ]
        replies[f"blur {blur}"] = table(video=files)
    result = graded(table(video=clips), replies, image_model=DINO, frames_per_second=1)
    for metric in ("frechet_distance", "kernel_distance"):
        assert (np.diff([values(result, system=name)[metric] for name in replies]) > 0).all()
    assert not {"fid", "kid"} & set(result.scores["metric"])
    assert (
        "FID"
        not in str(result) + result.details().html.replace("frames_per", "").split("<style")[0]
    )

    backbone = ImageEncoder(DINO, 1)
    real, blurred = (
        np.concatenate(
            [backbone.features(path, hash_file(tmp_path / path)) for path in side], dtype=float
        )
        for side in (clips, replies["blur 2"]["video"])
    )
    assert values(result, system="blur 2")["frechet_distance"] == pytest.approx(
        by_scipy(real, blurred), rel=1e-4
    )
    assert distance(real[:, :8], blurred[:, :8]) == pytest.approx(
        by_scipy(real[:, :8], blurred[:, :8]), rel=1e-9
    )


@pytest.fixture(scope="module")
def torch_home(tmp_path_factory):
    """Inception with random weights, where torch-fidelity keeps the real ones."""
    home = tmp_path_factory.mktemp("torch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: {})
        patch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        state = inception.FeatureExtractorInceptionV3("inception", ["2048"]).state_dict()
    torch.manual_seed(0)
    for weights in (w for w in state.values() if w.dim() == 4):
        torch.nn.init.kaiming_normal_(weights)
    (home / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(state, home / "hub" / "checkpoints" / inception.URL_INCEPTION_V3.rpartition("/")[2])
    return home


def test_fid_from_ten_frames_is_real_near_zero_for_the_same_frames_and_flagged(
    torch_home, monkeypatch
):
    monkeypatch.setenv("TORCH_HOME", str(torch_home))
    real, other = (
        table(video=[FACES / f"{side}-{t}.mkv" for t in TURNS[:10]])
        for side in ("real", "simulated-lagging")
    )
    result = graded(real, {"same": real, "other": other}, image_model=None, frames_per_second=0.1)
    same, different = (values(result, system=name)["fid"] for name in ("same", "other"))
    assert 0 <= same < 1e-6 * different
    assert (
        values(result, "dialogues:half", "(reference)")["fid"]
        == values(result, "dialogues:half", "same")["fid"]
    )
    assert "as few as 10 frames" in messages(result, "small_sample")
    facts = result._record.provenance["image_model"]
    [weights] = torch_home.rglob("*.pth")
    assert (facts["features"], facts["revision"]) == (2048, f"sha256:{hash_file(weights)}")
    assert "bilinear to 299" in facts["resizer"]
    assert not ImageEncoder(str(weights), 1).is_standard


def test_a_model_that_cannot_be_had_costs_only_the_picture(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(inception, "URL_INCEPTION_V3", (tmp_path / "absent.pth").as_uri())
    real = table(video=[FACES / "real-d1_1.mkv"])
    for model, cause in ((None, "Cannot download Inception"), (WHISPER, "not an image model")):
        result = graded(real, real, image_model=model)
        assert cause in reasons(result)["fid"]
        assert "av_offset_ms" in values(result)
