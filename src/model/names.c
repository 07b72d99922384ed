#include "model/names.h"

static const lk_names llama = {
    .embedding = "model.embed_tokens",
    .output = "lm_head",
    .decoder = {.layer = "model.layers.",
                .self = {"input_layernorm", "self_attn.q_proj", "self_attn.k_proj",
                         "self_attn.v_proj", "self_attn.o_proj", "self_attn.q_norm",
                         "self_attn.k_norm"},
                .feed_norm = "post_attention_layernorm",
                .gate = "mlp.gate_proj",
                .up = "mlp.up_proj",
                .down = "mlp.down_proj",
                .norm = "model.norm"},
};

#define T5_ATTENTION(part, kind)                                                        \
    {                                                                                   \
        part ".layer_norm", part "." kind ".q", part "." kind ".k", part "." kind ".v", \
            part "." kind ".o", NULL, NULL                                              \
    }

#define T5_STACK(stack, feed)                                                   \
    .layer = stack ".block.", .self = T5_ATTENTION("layer.0", "SelfAttention"), \
    .feed_norm = feed ".layer_norm", .gate = feed ".DenseReluDense.wi_0",       \
    .up = feed ".DenseReluDense.wi_1", .down = feed ".DenseReluDense.wo",       \
    .ungated = feed ".DenseReluDense.wi",                                       \
    .position_bias = "layer.0.SelfAttention.relative_attention_bias",           \
    .norm = stack ".final_layer_norm"

static const lk_names t5 = {
    .embedding = "shared",
    .output = "lm_head",
    .decoder = {T5_STACK("decoder", "layer.2"),
                .cross = T5_ATTENTION("layer.1", "EncDecAttention")},
    .encoder = {T5_STACK("encoder", "layer.1")},
};

const lk_names *lk_transformers_names(lk_family family)
{
    return family == LK_FAMILY_T5 ? &t5 : &llama;
}
