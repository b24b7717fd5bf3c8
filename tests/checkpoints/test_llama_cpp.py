"""A converted GGUF model still runs in llama.cpp. The tests that run it skip without it."""

import shutil
import subprocess

import numpy as np
import pytest

from support.checkpoints import gguf_tensors, write_gguf

WIDTH, TOKENS = 64, ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
VECTORS = ["output_norm.weight", "blk.0.attn_norm.weight", "blk.0.ffn_norm.weight", "blk.0.attn_q.bias"]
MATRICES = {
    "token_embd.weight": (len(TOKENS), WIDTH),
    **{f"blk.0.attn_{name}.weight": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")},
    **{f"blk.0.ffn_{name}_exps.weight": (2, WIDTH, WIDTH) for name in ("gate", "up", "down")},
}
ROUTER = "blk.0.ffn_gate_inp.weight"


def describe_llama(writer):
    writer.add_context_length(64)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(2)
    writer.add_expert_count(2)
    writer.add_expert_used_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types([2, 3, 3] + [6] * 256)


@pytest.fixture
def tiny_llama(tmp_path):
    random = np.random.default_rng(0)
    shapes = {**dict.fromkeys(VECTORS, (WIDTH,)), **MATRICES, ROUTER: (2, WIDTH)}
    tensors = {name: random.standard_normal(shape, "f4") / 8 for name, shape in shapes.items()}
    return write_gguf(tmp_path / "in.gguf", tensors, describe=describe_llama)


def llama_cpp(tool, *arguments):
    program = shutil.which(f"llama-{tool}") or pytest.skip("llama.cpp is not installed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize(("to", "kind"), [("f4E2M1FN", "MXFP4"), ("bf16", "BF16"), ("f16", "F16")])
def test_only_the_matrices_of_a_gguf_model_are_narrowed(cli, tiny_llama, tmp_path, to, kind):
    out = cli("convert", tiny_llama, "-o", tmp_path / "out.gguf", "--to", to).out
    kinds = {name: kind for name, (kind, _) in gguf_tensors(tmp_path / "out.gguf").items()}
    assert kinds == dict.fromkeys([*VECTORS, ROUTER], "F32") | dict.fromkeys(MATRICES, kind)
    assert "left output_norm.weight alone: llama.cpp needs vectors" in out


def test_a_later_part_of_a_split_model_is_a_model_too(cli, tmp_path):
    path = write_gguf(
        tmp_path / "in.gguf",
        {"output_norm.weight": np.ones(WIDTH, "f4")},
        "unknown",
        lambda writer: writer.add_uint16("split.count", 2),
    )
    assert "converted 0 of 1" in cli("convert", path, "-o", tmp_path / "out.gguf", "--to", "f16").out


@pytest.mark.slow
@pytest.mark.parametrize("to", ["f4E2M1FN", "bf16", "f16", "f32"])
def test_llama_cpp_still_runs_a_model(cli, tiny_llama, tmp_path, to):
    llama_cpp("quantize", tiny_llama, tmp_path / "q8.gguf", "Q8_0", 1)
    for source in (tiny_llama, tmp_path / "q8.gguf"):
        assert cli("convert", source, "-o", tmp_path / "out.gguf", "--to", to).status == 0
        run = ["-m", tmp_path / "out.gguf", "-p", "a", "-n", 2, "-t", 1, "-no-cnv", "--ignore-eos"]
        assert llama_cpp("completion", *run)
