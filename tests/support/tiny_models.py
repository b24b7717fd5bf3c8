"""Small models of transformers with random weights, and the logits that a saved folder gives."""

from support.outside import library

# Each of these is set in a configuration that has it.
SIZES = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "embedding_size", "word_embed_proj_dim"], 64),
    **dict.fromkeys(["intermediate_size", "ffn_dim", "d_ff", "n_inner", "hidden_dim", "ffn_hidden_size"], 96),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "shared_intermediate_size"], 96),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size"], 32),
    **dict.fromkeys(["head_dim", "d_kv", "kv_lora_rank", "q_lora_rank", "v_head_dim"], 32),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "n_head", "n_heads", "num_heads"], 2),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads", "num_experts_per_tok"], 2),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers", "num_decoder_layers"], 4),
    **dict.fromkeys(["encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_local_experts", "num_experts", "n_routed_experts"], 4),
    **dict.fromkeys(["n_group", "topk_group", "pad_token_id", "bos_token_id", "eos_token_id"], 1),
    **dict.fromkeys(["rotary_dim", "qk_rope_head_dim", "qk_nope_head_dim"], 16),
    "vocab_size": 128,
}


def head_class(model_type):
    """Return the class that loads the model with its usual head."""
    transformers = library("transformers")
    auto = library("transformers.models.auto.modeling_auto")
    if model_type in auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        return transformers.AutoModelForSeq2SeqLM
    if model_type in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return transformers.AutoModelForMaskedLM
    return transformers.AutoModelForCausalLM


def tiny_config(model_type, **settings):
    config_class = library("transformers").CONFIG_MAPPING[model_type]
    defaults = config_class().to_dict()
    sizes = {key: size for key, size in SIZES.items() if key in defaults}
    if "qk_rope_head_dim" in sizes:  # such a model derives its head_dim
        sizes.pop("head_dim", None)
    return config_class(**sizes | settings)


def save_tiny_model(folder, model_type, loader=None, dtype="bfloat16", **settings):
    library("torch").manual_seed(0)
    model = (loader or head_class(model_type)).from_config(tiny_config(model_type, **settings))
    model.to(getattr(library("torch"), dtype)).save_pretrained(folder)
    return folder


def outputs(loader, folder, **options):
    """Load the folder, and return the model's first output for a few tokens."""
    torch = library("torch")
    torch.manual_seed(0)  # for a head that the folder lacks
    model = loader.from_pretrained(folder, **options)
    tokens = torch.arange(3, 15)[None]
    extra = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(input_ids=tokens, use_cache=False, **extra)[0]
