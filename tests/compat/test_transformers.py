"""Hugging Face's models, built from small configs, before and after `patch`."""

import copy
import io

import pytest
import torch

from visops.compat.transformers import patch

from ..contract.cases import assert_close
from ..tiers import full, slow

pytestmark = slow

DECODER = {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 16, "d_model": 32, "num_queries": 5}
ENCODER = {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
REAL_TIME = {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
MASKS = {"feature_size": 32, "mask_feature_size": 32, "hidden_dim": 32, "encoder_feedforward_dim": 16, "num_queries": 5}
# Each model's class, its settings, and how many layers of deformable attention it then has.
MODELS = {
    "deformable_detr": ("DeformableDetrForObjectDetection", ENCODER | DECODER, 3),
    "rt_detr": ("RTDetrForObjectDetection", ENCODER | DECODER | REAL_TIME, 2),
    "grounding_dino": ("GroundingDinoForObjectDetection", ENCODER | DECODER | {"text_config": TEXT}, 3),
    "mask2former": ("Mask2FormerForUniversalSegmentation", MASKS | {"encoder_layers": 2, "decoder_layers": 2}, 2),
    "rt_detr_v2": ("RTDetrV2ForObjectDetection", ENCODER | DECODER | REAL_TIME, 2),
    "discrete": ("RTDetrV2ForObjectDetection", ENCODER | DECODER | REAL_TIME | {"decoder_method": "discrete"}, 2),
    "d_fine": ("DFineForObjectDetection", ENCODER | DECODER | REAL_TIME | {"decoder_n_points": [3, 6, 3]}, 2),
}


def _build(name):
    import transformers

    title, settings, _ = MODELS[name]
    kind, stages = getattr(transformers, title), [1, 2, 3, 4][name != "mask2former" :]
    if name == "grounding_dino":
        backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=stages)
    else:
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4}
        backbone = transformers.ResNetConfig(**sizes, out_indices=stages)
    # transformers 4 would fetch a backbone for Deformable DETR.
    offline = {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    model = kind(kind.config_class(backbone_config=backbone, **offline, **copy.deepcopy(settings))).eval()
    # A new model samples on the pixels' centres, where the slope is not defined, and some of its heads are zero.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    inputs = {"pixel_values": torch.randn(2, 3, 64, 96)}
    if name == "grounding_dino":
        inputs["input_ids"] = torch.tensor([[101, 4937, 1012, 3899, 1012, 102]] * 2)
    return model, inputs


def _output(model, inputs):
    output = model(**inputs)
    return output.masks_queries_logits if "masks_queries_logits" in output else output.last_hidden_state


def _output_and_gradients(model, inputs):
    output = _output(model, inputs)
    output.backward(torch.arange(output.numel()).view(output.shape).cos())
    return output, {name: value.grad for name, value in model.named_parameters() if value.grad is not None}


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_stay(name, calls):
    original, inputs = _build(name)
    patched, layers = copy.deepcopy(original), MODELS[name][2]
    assert patch(patched) == layers
    want, wanted_gradients = _output_and_gradients(original, inputs)
    assert not calls

    got, gradients = _output_and_gradients(patched, inputs)
    assert calls == {"ms_deform_attn": layers, "ms_deform_attn_backward": layers}
    assert_close(got, want, tolerance=1e-4)
    assert gradients.keys() == wanted_gradients.keys()
    for part in ("sampling_offsets", "attention_weights", ""):
        joined = [
            [grad.flatten() for key, grad in each.items() if part in key] for each in (gradients, wanted_gradients)
        ]
        if (name, part) != ("discrete", "sampling_offsets"):
            assert_close(*map(torch.cat, joined), part, tolerance=1e-3)


@pytest.mark.parametrize("name", ["rt_detr", "mask2former", "d_fine"])
def test_copies_stay_patched_and_saved_weights_need_no_visops(name, calls, tmp_path):
    model, inputs = _build(name)
    described, want = repr(model), _output(model, inputs)
    layers, file = patch(model), io.BytesIO()
    assert repr(model) == described
    torch.save(model, file)
    for other in (copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert_close(_output(other, inputs), want, tolerance=1e-4)
    assert calls == {"ms_deform_attn": 2 * layers}
    model.save_pretrained(tmp_path)
    assert torch.equal(_output(type(model).from_pretrained(tmp_path), inputs), want)


@full
@pytest.mark.parametrize("name", ["rt_detr", "mask2former", "d_fine"])
def test_a_patched_model_compiles_and_autocasts(name, calls):
    model, inputs = _build(name)
    want, layers = _output(model, inputs), patch(model)
    assert_close(_output(torch.compile(model, backend="eager"), inputs), want, tolerance=1e-4)
    with torch.autocast("cpu"):
        assert _output(model, inputs).isfinite().all()
    assert calls == {"ms_deform_attn": 2 * layers}


def test_it_warns_when_it_changes_nothing():
    model, _ = _build("mask2former")
    patch(model)
    for unchanged in (model, torch.nn.Linear(2, 2)):
        with pytest.warns(UserWarning, match="no deformable attention"):
            assert patch(unchanged) == 0
    with pytest.raises(TypeError, match=r"must be an nn\.Module, got str"):
        patch("SenseTime/deformable-detr")
