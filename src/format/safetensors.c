/* A safetensors file is a 64-bit length, that much JSON on the tensors, then their bytes. */
#include "format/safetensors.h"

#include "base/memory.h"

#define MAX_HEADER ((uint64_t)16 << 20) /* about 100,000 tensors */
#define MAX_OFFSET ((int64_t)1 << 53)

/* The element size is 0 for types that we know nothing of. */
static size_t find_type(const char *name, lk_type *type)
{
    static const struct {
        const char *name;
        size_t size;
        lk_type type;
    } types[] = {
        {"F32", 4, LK_TYPE_F32},   {"F16", 2, LK_TYPE_F16},   {"BF16", 2, LK_TYPE_BF16},
        {"F64", 8, LK_TYPE_OTHER}, {"I64", 8, LK_TYPE_OTHER}, {"U64", 8, LK_TYPE_OTHER},
        {"I32", 4, LK_TYPE_OTHER}, {"U32", 4, LK_TYPE_OTHER}, {"U8", 1, LK_TYPE_OTHER},
    };
    *type = LK_TYPE_OTHER;
    for (size_t i = 0; i < LK_COUNT(types); i++) {
        if (strcmp(name, types[i].name) == 0) {
            *type = types[i].type;
            return types[i].size;
        }
    }
    return 0;
}

/* Returns 0 if the entry is malformed. */
static int describe(const void *user, const json_t *entry, lk_tensor *tensor)
{
    const lk_tensor_file *file = user;
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    int64_t begin, end, extent;
    *tensor = (lk_tensor){.type_name = json_string_value(json_object_get(entry, "dtype")),
                          .rank = json_array_size(shape),
                          .path = file->path,
                          .descriptor = file->descriptor};
    if (!tensor->type_name || !json_is_array(shape) || tensor->rank > LK_MAX_RANK ||
        !lk_json_whole(json_array_get(offsets, 0), 0, MAX_OFFSET, &begin) ||
        !lk_json_whole(json_array_get(offsets, 1), begin, MAX_OFFSET, &end))
        return 0;
    tensor->offset = file->data_offset + (uint64_t)begin;
    tensor->size = (size_t)(end - begin);

    const size_t element_size = find_type(tensor->type_name, &tensor->type);
    size_t size = element_size;
    for (size_t i = 0; i < tensor->rank; i++) {
        if (!lk_json_whole(json_array_get(shape, i), 0, MAX_OFFSET, &extent))
            return 0;
        tensor->shape[i] = (size_t)extent;
        size = lk_mul(size, tensor->shape[i]);
    }
    return !element_size || size == tensor->size;
}

lk_status lk_safetensors_open(const char *path, lk_tensor_file *file)
{
    uint64_t size;
    LK_TRY(lk_tensor_file_open(file, path));
    LK_TRY(lk_file_read(file->descriptor, path, 0, sizeof size, &size));
    if (size > MAX_HEADER)
        return lk_fail(LK_ERR_FORMAT, "%s is not a safetensors file, or its header is over %d MiB",
                       path, (int)(MAX_HEADER >> 20));
    char *text = lk_alloc((size_t)size, 1);
    if (!text)
        return LK_ERR_MEMORY;
    json_error_t error = {.text = ""};
    const size_t flags = JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    lk_status status = lk_file_read(file->descriptor, path, sizeof size, (size_t)size, text);
    if (status == LK_OK)
        status = lk_json_parse(text, (size_t)size, flags, &file->entries, &error);
    free(text);
    if (status == LK_ERR_FORMAT && *error.text)
        return lk_fail(status, "%s is damaged: its header is not valid JSON: %s", path, error.text);
    LK_TRY(status);
    if (!json_is_object(file->entries))
        return lk_fail(LK_ERR_FORMAT, "%s is damaged: its header is not a JSON object", path);
    file->data_offset = sizeof size + size;
    (void)json_object_del(file->entries, "__metadata__"); /* all else is a tensor */
    return lk_tensor_file_check(file, describe, file, file->size - file->data_offset);
}

int lk_safetensors_find(const lk_tensor_file *file, const char *name, lk_tensor *tensor)
{
    return describe(file, json_object_get(file->entries, name), tensor);
}
