import lhotse
import numpy as np
import pytest
import soundfile
import torch

from rescoring.prosody.extractor import ProsodyExtractor
from rescoring.prosody.frames import extract


@pytest.mark.parametrize("how", ["one by one", "batch", "collated batch"])
def test_lhotse_stores_and_loads_the_features(tmp_path, synthesize, how):
    if "batch" in how and torch.__version__ < "2":
        pytest.skip("Lhotse's own samplers do not start on this torch")
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    for path, seconds in zip(paths, (1.0, 1.567), strict=True):
        soundfile.write(path, synthesize(150, seconds=seconds)[0], 16000)
    cuts = lhotse.CutSet.from_cuts(lhotse.Recording.from_file(path).to_cut() for path in paths)
    common = {"storage_path": tmp_path / "feats", "storage_type": lhotse.NumpyFilesWriter}
    if how == "one by one":
        cuts = cuts.compute_and_store_features(ProsodyExtractor(), **common)
    else:
        cuts = cuts.compute_and_store_features_batch(
            ProsodyExtractor(), num_workers=0, collate=how != "batch", **common
        )
    stored = {cut.recording_id: cut.load_features() for cut in cuts}
    for path in paths:
        np.testing.assert_allclose(stored[path.stem], extract([path])[0][0], atol=0.01)


def test_extractor_is_restored_from_its_yaml(tmp_path):
    ProsodyExtractor().to_yaml(tmp_path / "x.yaml")
    assert isinstance(lhotse.FeatureExtractor.from_yaml(tmp_path / "x.yaml"), ProsodyExtractor)


def test_result_has_the_inputs_kind_and_channels():
    extractor = ProsodyExtractor()
    stereo = extractor.extract(np.zeros((2, 800)), 8000)
    assert isinstance(stereo, np.ndarray) and stereo.shape == (2, 10, 4)
    batch = extractor.extract_batch(torch.zeros(3, 800), 8000)
    assert isinstance(batch, torch.Tensor) and batch.shape == (3, 10, 4)
