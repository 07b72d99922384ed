#include "model/checkpoint.h"

#include "base/status.h"

#include <sys/stat.h>

lk_status lk_checkpoint_open(const char *path, lk_checkpoint *checkpoint, lk_config *config)
{
    struct stat info;
    checkpoint->path = path;
    if (stat(path, &info) == 0 && !S_ISDIR(info.st_mode))
        return lk_fail(LK_ERR_UNSUPPORTED,
                       "%s is a file; expected a folder with config.json and safetensors weights",
                       path);
    LK_TRY(lk_config_read(path, config));
    checkpoint->names = lk_transformers_names(config->family);
    return lk_shards_open(path, &checkpoint->shards);
}

void lk_checkpoint_close(lk_checkpoint *checkpoint)
{
    lk_shards_close(&checkpoint->shards);
}

int lk_checkpoint_find(const lk_checkpoint *checkpoint, const char *name, lk_tensor *tensor)
{
    return lk_shards_find(&checkpoint->shards, name, tensor);
}
