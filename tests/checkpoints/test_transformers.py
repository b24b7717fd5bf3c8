"""transformers loads a converted folder with the right weights, or does not load it at all."""

import pytest

from support.outside import library
from support.tiny_models import head_class, outputs, save_tiny_model
from tosa_mx.checkpoints.architectures import BASE_NAMES

LOADABLE = ["f4E2M1FN", "f8E4M3FN", "f6E2M3FN"]
REFUSAL = "decode it first"


@pytest.fixture
def transformers():
    library("compressed_tensors")
    return library("transformers")


@pytest.fixture
def convert(cli, tmp_path):
    """Return a function that converts a folder, and gives the result with our own bf16 decoding of it."""

    def call(source, to, *flags):
        quantised, decoded = tmp_path / to, tmp_path / f"{to}-decoded"
        assert cli("convert", source, "-o", quantised, "--to", to, *flags).status == 0
        assert cli("convert", quantised, "-o", decoded, "--to", "bf16").status == 0
        return quantised, decoded

    return call


def assert_same_outputs(loader, quantised, decoded):
    expected = outputs(loader, decoded)
    assert expected.isfinite().all()
    assert outputs(loader, quantised).equal(expected)
    dequantising = library("transformers").CompressedTensorsConfig(dequantize=True)
    assert outputs(loader, quantised, quantization_config=dequantising).equal(expected)


@pytest.mark.parametrize("to", LOADABLE)
def test_a_float32_model_with_biases_and_tied_embeddings(transformers, convert, tmp_path, to):
    source = save_tiny_model(tmp_path / "in", "qwen2", dtype="float32", tie_word_embeddings=True)
    quantised, decoded = convert(source, to, "--keep", "*.1.mlp.*")
    loader = transformers.AutoModelForCausalLM
    assert_same_outputs(loader, quantised, decoded)
    original = outputs(loader, source)
    assert 0 < (outputs(loader, quantised) - original).norm() < 0.3 * original.norm()


@pytest.mark.parametrize(
    ("model_type", "to", "flags"),
    [
        *[("llama", to, ()) for to in ("f8E5M2", "f6E3M2FN", "mxint8")],
        ("llama", "f8E4M3FN", ("--axis", "0")),
        ("gpt2", "f8E4M3FN", ()),
        ("gpt2", "f4E2M1FN", ()),
        ("mixtral", "f4E2M1FN", ("--keep", "*.experts.1.*")),
    ],
)
def test_what_would_load_wrongly_does_not_load(transformers, convert, tmp_path, model_type, to, flags):
    quantised, decoded = convert(save_tiny_model(tmp_path / "in", model_type), to, *flags)
    with pytest.raises(ValueError, match=REFUSAL):
        outputs(transformers.AutoModelForCausalLM, quantised)
    assert outputs(transformers.AutoModelForCausalLM, decoded).isfinite().all()


def test_a_model_saved_with_no_head_loads_with_one(transformers, convert, tmp_path):
    source = save_tiny_model(tmp_path / "in", "bert", transformers.AutoModel)
    assert_same_outputs(transformers.AutoModelForMaskedLM, *convert(source, "f8E4M3FN"))


@pytest.mark.slow
@pytest.mark.parametrize("model_type", BASE_NAMES)
def test_each_known_architecture_loads_with_and_without_its_head(transformers, convert, tmp_path, model_type):
    source = save_tiny_model(tmp_path / "in", model_type)
    for to in LOADABLE:
        folders = convert(source, to)
        for loader in (head_class(model_type), transformers.AutoModel):
            assert_same_outputs(loader, *folders)


@pytest.mark.slow
@pytest.mark.parametrize("to", LOADABLE)
def test_smollm2(transformers, convert, tmp_path, to):
    torch, loader = library("torch"), transformers.AutoModelForCausalLM
    original = loader.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    original.save_pretrained(tmp_path / "in", max_shard_size="60MB")
    quantised, decoded = convert(tmp_path / "in", to)
    assert_same_outputs(loader, quantised, decoded)
    if to != "f4E2M1FN":
        return
    mx, fp4 = library("torchao.prototype.mx_formats.mx_tensor"), torch.float4_e2m1fn_x2
    model = loader.from_pretrained(decoded)
    for name, weights in original.named_parameters():
        expected = weights.detach()
        if "_proj" in name:  # for fp4, torchao's `even` rule picks TOSA's scale
            scales, codes = mx.to_mx(expected, fp4, 32, mx.ScaleCalculationMode.EVEN)
            expected = mx.to_dtype(codes, scales, fp4, 32, torch.bfloat16)
        assert torch.equal(model.get_parameter(name), expected), name
