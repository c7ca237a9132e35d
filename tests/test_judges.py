"""The judge's back ends and the encoder's windows, with pretrained models."""

import numpy as np
import pytest
from hub import download_or_skip

from biaslens.embeddings.compiled import calibration_photos
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.seeing.judge import question
from biaslens.seeing.judges.choice import JudgeChoice
from biaslens.seeing.judges.compiled import CompiledModel
from biaslens.seeing.judges.pretrained import PretrainedModel

pytestmark = pytest.mark.hub

SMALLER = "HuggingFaceTB/SmolVLM-256M-Instruct"  # the default's architecture, at half the size


def test_the_compiled_judge_and_that_of_transformers_see_the_same(monkeypatch, tmp_path):
    download_or_skip(SMALLER)
    astronaut, coffee, cat, *_ = calibration_photos()
    # Calibration takes most of the time. One other photo is enough here, in a cache that no other test reads.
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path))
    monkeypatch.setattr("biaslens.seeing.judges.compiled.calibration_photos", lambda: [astronaut])
    compiled = JudgeChoice(SMALLER).backend.load()
    assert isinstance(compiled, CompiledModel)
    questions = [question(phrase) for phrase in ("a cup of coffee", "with a cat", "a cup")]
    for model, count in (compiled, 3), (PretrainedModel(SMALLER), 2):
        of_coffee, of_cat = (model.answers(model.encode(photo), questions[:count]) for photo in (coffee, cat))
        assert np.sign(of_coffee - of_cat).tolist() == [1, -1, 1][:count] and min(of_coffee[0], of_cat[1]) > 0
        assert "cat" in model.caption(model.encode(cat)).lower()
    features = compiled.encode(cat)
    alone = [compiled.answers(features, [each])[0] for each in questions]
    assert np.allclose(compiled.answers(features, questions), alone, atol=0.7)


def test_a_window_shows_what_lies_in_it_whether_tokens_are_merged_or_not(siglip):
    *_, grass = photos = calibration_photos()
    picture = grass.resize((224, 224))
    picture.paste(photos[2].resize((90, 90)), (134, 0))
    for encoder in siglip, open_encoder(DEFAULT_ENCODER, "int8"):
        [[whole, *windows]] = encoder.embed_windows([picture])
        match = (windows @ encoder.embed_texts(["a photo of a cat"])[0]).reshape(4, 4)
        assert match[0, 3] > match[2:, :2].max()
        assert np.allclose(whole, encoder.embed_images([picture])[0])
    model, processor = siglip._parts
    pooled = model.get_image_features(**processor(images=[picture], return_tensors="pt")).pooler_output.detach()[0]
    assert np.allclose(siglip.embed_images([picture])[0], pooled / pooled.norm(), atol=1e-4)
