#include "model/checkpoint.h"

#include "base/status.h"

#include <sys/stat.h>

static lk_status open_folder(lk_checkpoint *checkpoint, lk_config *config)
{
    LK_TRY(lk_config_read(checkpoint->path, config));
    checkpoint->names = lk_transformers_names(config->family);
    checkpoint->types = "F32, F16 and BF16 are";
    return lk_shards_open(checkpoint->path, &checkpoint->shards);
}

static lk_status open_gguf(lk_checkpoint *checkpoint, lk_config *config)
{
    LK_TRY(lk_gguf_parts_open(checkpoint->path, &checkpoint->parts));
    LK_TRY(lk_config_read_gguf(&checkpoint->parts, config));
    checkpoint->names = lk_gguf_names(config->family);
    checkpoint->types = "F32, F16, BF16, Q4_0, Q5_0, Q8_0, Q4_K, Q5_K and Q6_K are, "
                        "so a Q4_K_M or Q8_0 file would work";
    checkpoint->interleaved = config->family == LK_FAMILY_LLAMA;
    return LK_OK;
}

lk_status lk_checkpoint_open(const char *path, lk_checkpoint *checkpoint, lk_config *config)
{
    struct stat info;
    checkpoint->path = path;
    const int is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    return (is_folder ? open_folder : open_gguf)(checkpoint, config);
}

void lk_checkpoint_close(lk_checkpoint *checkpoint)
{
    lk_shards_close(&checkpoint->shards);
    lk_gguf_parts_close(&checkpoint->parts);
}

int lk_checkpoint_find(const lk_checkpoint *checkpoint, const char *name, lk_tensor *tensor)
{
    return lk_shards_find(&checkpoint->shards, name, tensor) ||
           lk_gguf_parts_find(&checkpoint->parts, name, tensor);
}
