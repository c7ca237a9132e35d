"""Rename a transformers SigLIP's weights to open_clip's, so that both back ends can be run on the same model."""

import torch
from transformers import AutoModel, AutoTokenizer


def converted(name):
    source = AutoModel.from_pretrained(name).state_dict()
    vision = "vision_model"
    head = "vision_model.head"
    trunk = "visual.trunk"
    query, *_ = source[f"{head}.attention.in_proj_bias"].shape
    weights = {
        "logit_scale": source["logit_scale"].squeeze(),
        "logit_bias": source["logit_bias"].squeeze(),
        f"{trunk}.pos_embed": source[f"{vision}.embeddings.position_embedding.weight"][None],
        f"{trunk}.attn_pool.latent": source[f"{head}.probe"],
        "text.positional_embedding": source["text_model.embeddings.position_embedding.weight"],
        "text.token_embedding.weight": source["text_model.embeddings.token_embedding.weight"],
    }
    layers = {
        f"{trunk}.patch_embed.proj": f"{vision}.embeddings.patch_embedding",
        f"{trunk}.norm": f"{vision}.post_layernorm",
        f"{trunk}.attn_pool.proj": f"{head}.attention.out_proj",
        f"{trunk}.attn_pool.norm": f"{head}.layernorm",
        f"{trunk}.attn_pool.mlp.fc1": f"{head}.mlp.fc1",
        f"{trunk}.attn_pool.mlp.fc2": f"{head}.mlp.fc2",
        "text.ln_final": "text_model.final_layer_norm",
        "text.text_projection": "text_model.head",
    }
    theirs = ["layer_norm1", "layer_norm2", "self_attn.out_proj", "mlp.fc1", "mlp.fc2"]
    towers = [
        (f"{trunk}.blocks", vision, "attn.qkv.", ["norm1", "norm2", "attn.proj", "mlp.fc1", "mlp.fc2"]),
        (
            "text.transformer.resblocks",
            "text_model",
            "attn.in_proj_",
            ["ln_1", "ln_2", "attn.out_proj", "mlp.c_fc", "mlp.c_proj"],
        ),
    ]
    for kind in ("weight", "bias"):
        joined = source[f"{head}.attention.in_proj_{kind}"]
        weights[f"{trunk}.attn_pool.q.{kind}"] = joined[: query // 3].clone()
        weights[f"{trunk}.attn_pool.kv.{kind}"] = joined[query // 3 :].clone()
        weights |= {f"{new}.{kind}": source[f"{old}.{kind}"] for new, old in layers.items()}
        for blocks, tower, attention, ours in towers:
            for block in range(12):
                old = f"{tower}.encoder.layers.{block}"
                new = f"{blocks}.{block}"
                weights[f"{new}.{attention}{kind}"] = torch.cat(
                    [source[f"{old}.self_attn.{x}_proj.{kind}"] for x in "qkv"]
                )
                weights |= {f"{new}.{a}.{kind}": source[f"{old}.{b}.{kind}"] for a, b in zip(ours, theirs, strict=True)}
    return weights, AutoTokenizer.from_pretrained(name)
